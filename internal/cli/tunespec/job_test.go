package tunespec

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// parsePodFlags takes the values of --volume, --env and --secret, each after its flag's name.
func parsePodFlags(text string) (p PodOptions, err error) {
	words := strings.Fields(text)
	for i := 0; i < len(words) && err == nil; i += 2 {
		switch value := words[i+1]; words[i] {
		case "volume":
			p.Volumes = append(p.Volumes, Volume{})
			p.Volumes[len(p.Volumes)-1], err = ParseVolume(value)
		case "env":
			p.Variables = append(p.Variables, Variable{})
			p.Variables[len(p.Variables)-1], err = ParseVariable(value)
		default:
			p.Secrets = append(p.Secrets, Secret{})
			p.Secrets[len(p.Secrets)-1], err = ParseSecret(value)
		}
	}
	return p, err
}

func expectJSONFragments(t *testing.T, value any, err error, fragments ...string) {
	t.Helper()
	actual, _ := json.Marshal(value)
	for _, fragment := range fragments {
		if err != nil || !strings.Contains(string(actual), fragment) {
			t.Errorf("%s (error %v) lacks %s", actual, err, fragment)
		}
	}
}

func TestTrialJobOfTheFirstReleaseIsUnchanged(t *testing.T) {
	resources := corev1.ResourceList{"cpu": resource.MustParse("2"), wellknown.GPUResource: resource.MustParse("4")}
	o := Options{Image: "i", UsesImage: true, LocalImage: true, Resources: resources}
	job, err := o.newTrialJob([]string{"python", "t.py"})
	actual, _ := json.Marshal(job)
	const expected = `{"apiVersion":"batch/v1","kind":"Job","spec":{"backoffLimit":0,"template":{"spec":{"containers":[{` +
		`"command":["python","t.py"],"image":"i","imagePullPolicy":"IfNotPresent","name":"main","resources":{"limits":{"nvidia.com/gpu":"4"},` +
		`"requests":{"cpu":"2","nvidia.com/gpu":"4"}}}],"restartPolicy":"Never"}}}}`
	if err != nil || string(actual) != expected {
		t.Errorf("the job is %s (error %v), expected %s", actual, err, expected)
	}
}

func TestNodesGetAConsistentWorldSize(t *testing.T) {
	const launcher = "python -m torch.distributed.run --nproc_per_node=4 --no_python -- "
	for _, test := range []struct {
		gpuCount          int64
		processCount      int32
		command, expected string
	}{
		{0, 0, "python t.py", "python t.py: LOCAL_RANK=0 WORLD_SIZE=3 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=1"},
		{1, 0, "torchrun t.py", "torchrun t.py: LOCAL_RANK=0 WORLD_SIZE=3 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=1"},
		{4, 0, "python t.py", launcher + "python t.py: WORLD_SIZE=12 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=4"},
		{0, 4, "A=1 python -u -m t", "env A=1 " + launcher + "python -u -m t: WORLD_SIZE=12 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=4"},
		{4, 1, "python t.py", "python t.py: WORLD_SIZE=3 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=1"},
		{4, 0, "sh run.sh", "sh run.sh: WORLD_SIZE=3 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=auto"},
		{4, 0, "python -m torch.distributed.run t.py",
			"python -m torch.distributed.run t.py: WORLD_SIZE=3 RANK=2 NODE_RANK=2 PET_NPROC_PER_NODE=auto"},
	} {
		p := PodOptions{NodeCount: 3, ProcessCount: test.processCount}
		p.Resources = corev1.ResourceList{wellknown.GPUResource: *resource.NewQuantity(test.gpuCount, resource.DecimalSI)}
		object, err := p.NewCommandJob("j", strings.Fields(test.command))
		job := &v1.PyTorchJob{}
		if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, job) != nil {
			t.Fatalf("%q gave %v (error %v)", test.command, object, err)
		}
		preview, problems := trainingpod.NewPreview(job, trainingpod.NewDefaultConfig())
		var actual string
		for replica := range preview.AllReplicas { // The last is the second worker.
			main := preview.NewPod(replica, 0, 0).Spec.Containers[0]
			actual = strings.Join(main.Command, " ") + ":"
			for _, variable := range main.Env {
				if slices.Contains([]string{"LOCAL_RANK", "WORLD_SIZE", "RANK", "NODE_RANK", "PET_NPROC_PER_NODE"}, variable.Name) {
					actual += " " + variable.Name + "=" + variable.Value
				}
			}
		}
		if actual != test.expected {
			t.Errorf("%+v: the last pod has %q (problems %v)", test, actual, problems)
		}
	}
}

func TestNodesShareTheLocalGPUs(t *testing.T) {
	job, err := PodOptions{NodeCount: 3}.NewCommandJob("", []string{"python", "train.py"})
	expectJSONFragments(t, job, err, `"regatta.run/shared-gpus":"3"`, `"name":"train-`)
}

func TestSourcesSuitTheTarget(t *testing.T) {
	p, err := parsePodFlags("volume data=.:/data:ro volume data=.:/copy secret all secret TOKEN=hub/token secret tls:/tls env A=$(HOME)")
	if err != nil {
		t.Fatal(err)
	}
	p.CodeDirectory = "src"
	job, err := p.NewCommandJob("j", []string{"echo", "$(A)"})
	expectJSONFragments(t, job, err, `"kind":"Job"`, `"command":["echo","$$(A)"]`, `{"name":"A","value":"$$(HOME)"}`, `"workingDir":"src"`,
		`"volumes":[{"hostPath":{"path":".","type":"Directory"},"name":"volume-0"},{"name":"secret-2","secret":{"secretName":"tls"}}]`,
		`"secretRef":{"name":"all","optional":true}`, `"secretKeyRef":{"key":"token","name":"hub","optional":true}`)

	p.SetTarget(true, false)
	p.UserID = new(int64(1000))
	job, err = p.NewCommandJob("j", []string{"echo"})
	expectJSONFragments(t, job, err, `"kind":"PyTorchJob"`, `{"Worker":{"replicas":1,"restartPolicy":"Never"`, `"name":"pytorch"`,
		`{"mountPath":"/data","name":"volume-0","readOnly":true},{"mountPath":"/copy","name":"volume-0"}`,
		`"volumes":[{"name":"volume-0","persistentVolumeClaim":{"claimName":"data"}},{"name":"secret-2"`, `"secretRef":{"name":"all"}`,
		`{"emptyDir":{"medium":"Memory"},"name":"shared-memory"}`, `"runAsNonRoot":true,"runAsUser":1000`)
}

func TestVariableOfATrialTakesPlaceholders(t *testing.T) {
	o := newOptions(t, "python t.py", "lr=1,2")
	o.Variables = []Variable{{"OPTIONS", "$(HOME)/{lr}/$"}}
	e, err := o.NewExperiment()
	expectJSONFragments(t, e, err, `"value":"$$(HOME)/${trialParameters.lr}/$$"`, `"trialParameters":[{"name":"lr"`)
	o.Variables = []Variable{{"LR", "{lr}"}, {"WD", "{wd}"}}
	if _, err := o.NewExperiment(); err == nil || !strings.Contains(err.Error(), "--env WD has {wd}") {
		t.Errorf("the error is %v, expected one about {wd}", err)
	}
}

func TestInvalidPodFlagsAreRejected(t *testing.T) {
	for flags, fragment := range map[string]string{
		"volume data": "CLAIM:PATH", "volume data:data": "absolute path", "volume data:/": "other than /", "volume data:/d:x": `mode "x"`,
		"volume data/set:/d": "with ./", "volume data=:/d": "is empty", "volume ./data:/d": "a cluster cannot mount",
		"volume a:/d secret b:/d/": `mounted at "/d"`, "env TOKEN": "--secret TOKEN=SECRET/KEY", "env =1": "not the name",
		"env A=\xff": "not UTF-8", "env A=1 secret A=s/k": "A is set twice", "env RANK=1": "--nodes sets the variable RANK",
		"secret TOKEN=abc": "takes no value", "secret TOKEN": "takes no value", "secret A=s/k:/p": "takes no value",
		"secret s:p": "absolute path",
	} {
		p, err := parsePodFlags(flags)
		if err == nil {
			p.Image, p.UsesImage, p.NodeCount = "i", true, 2
			err = p.CheckPodFlags()
		}
		if err == nil || !strings.Contains(err.Error(), fragment) {
			t.Errorf("%q: the error is %v, expected one with %q", flags, err, fragment)
		}
	}
	if err := (PodOptions{Volumes: []Volume{{LocalPath: "missing"}}}).CheckPodFlags(); err == nil {
		t.Error("a missing local directory is accepted")
	}
}

func TestPodSourcesRoundTrip(t *testing.T) {
	names, paths := rapid.StringMatching(`[a-z][a-z0-9]{0,8}`), rapid.StringMatching(`(/[a-z =é]{1,5}){1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		name, mountPath, value := names.Draw(t, "name"), paths.Draw(t, "mountPath"), rapid.String().Draw(t, "value")
		expected := Volume{name, paths.Draw(t, "localPath"), mountPath, true}
		if actual, err := ParseVolume(fmt.Sprintf("%s=%s:%s:ro", name, expected.LocalPath, mountPath)); actual != expected {
			t.Fatalf("the volume is %+v (error %v), expected %+v", actual, err, expected)
		}
		if actual, err := ParseVariable(name + "=" + value); actual != (Variable{name, value}) {
			t.Fatalf("the variable is %+v (error %v)", actual, err)
		}
		if actual, err := ParseSecret(name + ":" + mountPath); actual != (Secret{Name: name, MountPath: mountPath}) {
			t.Fatalf("the secret is %+v (error %v)", actual, err)
		}
	})
}

func FuzzAcceptedPodSourcesAreComplete(f *testing.F) {
	for _, text := range []string{"data=./d:/data:ro", "../d:/a/../b", "A=s/k", "s:/p", "A==$"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		isMountPath := func(p string) bool { return path.IsAbs(p) && path.Clean(p) == p && p != "/" }
		if v, err := ParseVolume(text); err == nil && (v.ClaimName+v.LocalPath == "" || !isMountPath(v.MountPath)) {
			t.Errorf("%q is the volume %+v", text, v)
		}
		if v, err := ParseVariable(text); err == nil && v.Name+"="+v.Value != text {
			t.Errorf("%q is the variable %+v", text, v)
		}
		s, err := ParseSecret(text)
		isComplete := s.Name != "" && (s.VariableName == "") == (s.Key == "") && (s.MountPath == "" || isMountPath(s.MountPath))
		if err == nil && !isComplete {
			t.Errorf("%q is the secret %+v", text, s)
		}
	})
}
