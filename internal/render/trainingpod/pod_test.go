package trainingpod

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

var clusterConfig = Config{ClusterDomain: "corp.test", Image: "operator"}

// parseJob fills job as ns/j, with roles such as "Master:1 Worker:2" and additional fields of its spec.
func parseJob(t *testing.T, job v1.Job, roles, specFields string) v1.Job {
	t.Helper()
	framework := job.Parts().Framework
	container := framework.Container
	if container == "" {
		container = "main"
	}
	var replicaSpecs string
	for role := range strings.FieldsSeq(roles) {
		name, count, _ := strings.Cut(role, ":")
		replicaSpecs += fmt.Sprintf("%s: {replicas: %s, template: {spec: {containers: [{name: %s, image: i}]}}},", name, count, container)
	}
	const format = "{metadata: {name: j, namespace: ns, uid: job}, spec: {%s: {%s}, %s}}"
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, framework.ReplicasField, replicaSpecs, specFields), job); err != nil {
		t.Fatal(err)
	}
	return job
}

// renderObjects returns a job's objects by kind and name, such as "Pod j-worker-0".
func renderObjects(t *testing.T, job v1.Job, config Config) map[string]client.Object {
	t.Helper()
	preview, problems := NewPreview(job, config)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	objects := map[string]client.Object{}
	for object := range preview.Objects {
		objects[object.GetObjectKind().GroupVersionKind().Kind+" "+object.GetName()] = object
	}
	return objects
}

func formatEnv(pod client.Object) string {
	var assignments []string
	for _, variable := range pod.(*corev1.Pod).Spec.Containers[0].Env {
		assignments = append(assignments, variable.Name+"="+variable.Value)
	}
	return strings.Join(assignments, " ")
}

func TestFrameworkEnvironment(t *testing.T) {
	for _, test := range []struct {
		kind                             v1.Job
		roles, specFields, pod, expected string
	}{
		{&v1.TFJob{}, "Worker:1", "", "j-worker-0", ""},
		{&v1.TFJob{}, "Ps:1 Worker:1", "", "j-ps-0",
			`TF_CONFIG={"cluster":{"ps":["j-ps-0.j-pods.ns.svc:2222"],"worker":["j-worker-0.j-pods.ns.svc:2222"]},` +
				`"task":{"type":"ps","index":0},"environment":"cloud"}`},
		{&v1.TFJob{}, "PS:1 Worker:4", "enableDynamicWorker: true", "j-worker-3",
			`TF_CONFIG={"cluster":{"worker":{"3":"j-worker-3.j-pods.ns.svc:2222"},"ps":["j-ps-0.j-pods.ns.svc:2222"]},` +
				`"task":{"type":"worker","index":3}}`},
		{&v1.PyTorchJob{}, "Master:1 Worker:2", "nprocPerNode: '4'", "j-worker-1",
			"PYTHONUNBUFFERED=1 MASTER_PORT=23456 PET_MASTER_PORT=23456 MASTER_ADDR=j-master-0 PET_MASTER_ADDR=j-master-0 " +
				"WORLD_SIZE=12 RANK=2 PET_NODE_RANK=2 PET_NPROC_PER_NODE=4 PET_NNODES=3"},
		{&v1.PyTorchJob{}, "Worker:2", "elasticPolicy: {maxReplicas: 3, maxRestarts: 9, rdzvConf: [{key: a, value: b}]}", "j-worker-1",
			"PYTHONUNBUFFERED=1 PET_NPROC_PER_NODE=auto PET_RDZV_ENDPOINT=j-worker-0:23456 PET_RDZV_BACKEND=c10d " +
				"PET_NNODES=3:3 PET_MAX_RESTARTS=9 PET_RDZV_CONF=a=b"},
		{&v1.XGBoostJob{}, "Master:1 Worker:2", "", "j-worker-0",
			"MASTER_PORT=9999 MASTER_ADDR=j-master-0 WORLD_SIZE=3 RANK=1 PYTHONUNBUFFERED=1 WORKER_PORT=9999 WORKER_ADDRS=j-worker-0,j-worker-1"},
		{&v1.JAXJob{}, "Worker:2", "", "j-worker-1",
			"PYTHONUNBUFFERED=1 COORDINATOR_PORT=6666 COORDINATOR_ADDRESS=j-worker-0 NUM_PROCESSES=2 PROCESS_ID=1"},
		{&v1.PaddleJob{}, "Master:1 Worker:1", "", "j-master-0",
			"PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j PADDLE_NNODES=2 POD_IP_DUMMY= PADDLE_MASTER=$(POD_IP_DUMMY):36543 PADDLE_SERVER_NUM=1"},
		{&v1.PaddleJob{}, "Worker:2", "", "j-worker-1", "PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j PADDLE_NNODES=2 PADDLE_MASTER=j-worker-0:36543"},
	} {
		objects := renderObjects(t, parseJob(t, test.kind, test.roles, test.specFields), clusterConfig)
		if actual := formatEnv(objects["Pod "+test.pod]); actual != test.expected {
			t.Errorf("%s of a %T with %s: got\n%s, expected\n%s", test.pod, test.kind, test.roles, actual, test.expected)
		}
	}
}

func TestNetworkModeDeterminesServiceCount(t *testing.T) {
	withNamespaceLabels := func(labels map[string]string) ClusterState {
		return ClusterState{GetNamespaceLabels: func() map[string]string { return labels }}
	}
	meshNamespace := withNamespaceLabels(map[string]string{"istio-injection": "enabled"})
	for name, test := range map[string]struct {
		template      string
		annotations   map[string]string
		cluster       ClusterState
		expectedCount int
	}{
		"default":            {expectedCount: 2},
		"host network":       {template: "spec: {hostNetwork: true}", expectedCount: 4},
		"own subdomain":      {template: "spec: {subdomain: own}", expectedCount: 4},
		"injected pod":       {template: "metadata: {labels: {sidecar.istio.io/inject: 'true'}}", expectedCount: 4},
		"job annotation":     {annotations: map[string]string{v1.AnnotationServicePerReplica: "true"}, expectedCount: 4},
		"injected namespace": {cluster: meshNamespace, expectedCount: 4},
		"namespace revision": {cluster: withNamespaceLabels(map[string]string{"istio.io/rev": "1"}), expectedCount: 4},
		"pod opts out": {
			template: "metadata: {annotations: {sidecar.istio.io/inject: 'false'}}", cluster: meshNamespace, expectedCount: 2,
		},
		"existing pod without subdomain": {cluster: ClusterState{PodSubdomain: new("")}, expectedCount: 4},
		"existing pod with subdomain": {
			template: "metadata: {labels: {istio.io/rev: '1'}}", cluster: ClusterState{PodSubdomain: new("j-pods")}, expectedCount: 2,
		},
	} {
		object := parseJob(t, &v1.PyTorchJob{}, "Master:1 Worker:3", "")
		object.SetAnnotations(test.annotations)
		for _, spec := range object.Parts().Replicas {
			if err := yaml.Unmarshal([]byte(test.template), &spec.Template); err != nil {
				t.Fatal(err)
			}
		}
		job := Resolve(object, clusterConfig, test.cluster)
		if actual := len(job.ChildResources); actual != test.expectedCount {
			t.Errorf("%s: got %d Services, expected %d", name, actual, test.expectedCount)
		}
		if names := fmt.Sprint(job.ChildResources); !strings.Contains(names, "Service j-master-0") {
			t.Errorf("%s: got %s, expected a Service for the leader", name, names)
		}
		pod := job.NewPod(job.Leader(), 0, 1).Spec
		isInSubdomain := pod.Hostname == "j-master-0" && pod.Subdomain == "j-pods" && pod.DNSConfig.Searches[0] == "j-pods.ns.svc.corp.test"
		if isInSubdomain != (test.expectedCount == 2) {
			t.Errorf("%s: the leader has hostname %q and subdomain %q", name, pod.Hostname, pod.Subdomain)
		}
	}
}

func TestLargeTFClusterIsStoredInOneConfigMap(t *testing.T) {
	objects := renderObjects(t, parseJob(t, &v1.TFJob{}, "Worker:1000", ""), clusterConfig)
	pod := objects["Pod j-worker-999"].(*corev1.Pod)
	expected := `REGATTA_TF_CLUSTER= TF_CONFIG={"cluster":$(REGATTA_TF_CLUSTER),"task":{"type":"worker","index":999},"environment":"cloud"}`
	if actual := formatEnv(pod); actual != expected {
		t.Fatalf("got environment %s, expected %s", actual, expected)
	}
	configMap := objects["ConfigMap "+pod.Spec.Containers[0].Env[0].ValueFrom.ConfigMapKeyRef.Name].(*corev1.ConfigMap)
	if actual := strings.Count(configMap.Data["cluster"], ".j-pods.ns.svc:2222"); actual != 1000 {
		t.Errorf("got %d addresses in the ConfigMap, expected 1000", actual)
	}
	_, problems := NewPreview(parseJob(t, &v1.TFJob{}, "Worker:9000", ""), clusterConfig)
	if !strings.Contains(problems.String(), "128 KiB") {
		t.Errorf("got problems %q for 9000 workers, expected the 128 KiB limit", problems)
	}
}

func TestLauncherCanExecOnlyInItsOwnWorkers(t *testing.T) {
	encodeRole := func(roles string) string {
		return encodeJSON(renderObjects(t, parseJob(t, &v1.MPIJob{}, roles, ""), clusterConfig)["Role j-launcher"])
	}
	const expected = `"resources":["pods/exec"],"resourceNames":["j-worker-0","j-worker-1"]`
	if actual := encodeRole("Launcher:1 Worker:2"); !strings.Contains(actual, expected) {
		t.Errorf("got Role %s, expected it to contain %s", actual, expected)
	}
	if actual := encodeRole("Launcher:1"); strings.Contains(actual, "exec") {
		t.Errorf("got Role %s for a job without workers, expected no exec rule", actual)
	}
}

func TestGangSizeAnnotationIsSetOnlyOnLoopbackCluster(t *testing.T) {
	for _, test := range []struct {
		isLoopback           bool
		specFields, expected string
	}{
		{false, "", ""},
		{true, "", "4"},
		{true, "runPolicy: {startLeadFirst: true}", "1"},
	} {
		objects := renderObjects(t, parseJob(t, &v1.PyTorchJob{}, "Master:1 Worker:3", test.specFields), Config{Loopback: test.isLoopback})
		for _, name := range []string{"Pod j-master-0", "Pod j-worker-2"} {
			if actual := objects[name].GetAnnotations()[wellknown.AnnotationGangSize]; actual != test.expected {
				t.Errorf("%s with Loopback=%t and {%s}: got %q, expected %q", name, test.isLoopback, test.specFields, actual, test.expected)
			}
		}
	}
}

func TestEveryKindRunsInItsArchive(t *testing.T) {
	for _, kind := range v1.Jobs() {
		var roles string
		for _, replicaType := range kind.Parts().Types {
			if replicaType != "Chief" {
				roles += string(replicaType) + ":1 "
			}
		}
		preview, problems := NewPreview(parseJob(t, kind, roles, "runPolicy: {code: {secrets: [source]}}"), Config{Image: "operator:1"})
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		for field, pod := range preview.Samples {
			unpacker, main := pod.Spec.InitContainers[0], pod.Spec.Containers[0]
			if unpacker.Name != "unpack-code" || unpacker.Image != "operator:1" || main.WorkingDir != "/regatta-code" {
				t.Errorf("%s has the init container %s in %s, and the workingDir %q", field, unpacker.Name, unpacker.Image, main.WorkingDir)
			}
		}
	}
}
