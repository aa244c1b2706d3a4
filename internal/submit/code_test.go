package submit

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/workload"
)

const workerJobManifest = `{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: p}, spec: {pytorchReplicaSpecs: {
  Worker: {replicas: 1, template: {spec: {containers: [{name: pytorch, image: i, command: [python, train.py]}]}}}}}}`

var scriptExperimentManifest = editManifest(experimentManifest, "[first,", "[python, train.py,")

// newSourceFixture has a working directory in which train.py imports model.py.
func newSourceFixture(t *testing.T) *fixture {
	t.Chdir(t.TempDir())
	f := newFixture(t)
	f.writeSource("train.py", "import model")
	f.writeSource("model.py", "version = 1")
	return f
}

func (f *fixture) writeSource(name, text string) {
	f.Helper()
	f.requireNoError(os.WriteFile(name, []byte(text), 0o644))
}

func (f *fixture) submitWithCode(opts workload.SubmitOptions, manifest string) (client.Object, error) {
	f.Helper()
	inputs := f.mustLoad(manifest)
	archive, err := codearchive.Pack(f.Context(), ".")
	f.requireNoError(err)
	f.requireNoError(inputs[0].SetArchive(f.Context(), archive))
	objects, err := f.Submit(f.Context(), inputs, opts)
	if err != nil {
		return nil, err
	}
	return objects[0], nil
}

func (f *fixture) mustSubmitWithCode[T client.Object](opts workload.SubmitOptions, manifest string) T {
	f.Helper()
	object, err := f.submitWithCode(opts, manifest)
	f.requireNoError(err)
	return object.(T)
}

func (f *fixture) listSecretOwners(name string) (owners []string) {
	f.Helper()
	secret := &corev1.Secret{}
	f.requireNoError(f.Get(f.Context(), client.ObjectKey{Namespace: "ns", Name: name}, secret))
	for _, owner := range secret.OwnerReferences {
		owners = append(owners, owner.Kind+"/"+owner.Name)
	}
	return owners
}

func TestEachWorkloadOwnsItsCode(t *testing.T) {
	f := newSourceFixture(t)
	name := f.mustSubmitWithCode[*v1beta1.Experiment](workload.SubmitOptions{}, scriptExperimentManifest).Spec.Code.Archive.Secrets[0]
	f.mustSubmitWithCode[*v1.PyTorchJob](workload.SubmitOptions{}, workerJobManifest)
	formatJobWithSecret := func(job, secret string) string {
		edited := fmt.Sprintf("{name: %s}, spec: {runPolicy: {code: {secrets: [%s]}}, ", job, secret)
		return editManifest(workerJobManifest, "{name: p}, spec: {", edited)
	}
	f.mustSubmit[*v1.PyTorchJob](workload.SubmitOptions{}, formatJobWithSecret("best", name))
	f.expectEqual("owner count", len(f.listSecretOwners(name)), 3)

	f.expectUsageError(f.getSubmitError(workload.SubmitOptions{}, formatJobWithSecret("own", "mine")), "there is no Secret mine in ns")
	const secretManifest = "{apiVersion: v1, kind: Secret, metadata: {name: mine}}"
	f.mustSubmit[*v1.PyTorchJob](workload.SubmitOptions{}, formatJobWithSecret("own", "mine"), secretManifest)
	f.expectEqual("owners of the user's Secret", f.listSecretOwners("mine"), nil)
}

func TestOnlyAnEditToTheCodeRestartsASearch(t *testing.T) {
	f := newSourceFixture(t)
	submit := func() *v1beta1.Experiment {
		return f.mustSubmitWithCode[*v1beta1.Experiment](workload.SubmitOptions{}, scriptExperimentManifest)
	}
	first := submit()
	f.writeSource("README.md", "text")
	f.writeSource("train.log", "loss=1")
	documented := submit()
	f.expectEqual("digest", documented.Spec.Code.Digest, first.Spec.Code.Digest)
	f.expectEqual("rerun", documented.Spec.Rerun, 0)

	f.writeSource("model.py", "version = 2")
	edited := submit()
	f.expectEqual("rerun after an edit", edited.Spec.Rerun, 1)
	f.expectEqual("accepted trials", edited.Spec.Code.AcceptedThrough, 0)
	for _, e := range []*v1beta1.Experiment{first, documented, edited} { // Earlier trials still name the earlier archives.
		f.expectEqual("owners", f.listSecretOwners(e.Spec.Code.Archive.Secrets[0]), []string{"Experiment/e-1"})
	}
	kept := f.mustSubmitWithCode[*v1beta1.Experiment](workload.SubmitOptions{KeepResults: true}, scriptExperimentManifest)
	f.expectEqual("accepted trials with KeepResults", kept.Spec.Code.AcceptedThrough, v1beta1.AcceptAllTrials)
	f.expectUsageError(f.getSubmitError(workload.SubmitOptions{}, scriptExperimentManifest), "was run before with --code")
}

func TestCommandThatNamesNoScriptCoversAllSourceFiles(t *testing.T) {
	f := newSourceFixture(t)
	getDigest := func() string {
		return f.mustSubmitWithCode[*v1beta1.Experiment](workload.SubmitOptions{}, experimentManifest).Spec.Code.Digest
	}
	first := getDigest()
	f.writeSource("README.md", "text")
	f.expectEqual("digest", getDigest(), first)
	f.writeSource("model.py", "version = 2")
	if getDigest() == first {
		t.Error("an edit has not changed the digest")
	}
}

func TestJobOfOneNameKeepsItsCode(t *testing.T) {
	f := newSourceFixture(t)
	first := f.mustSubmitWithCode[*v1.PyTorchJob](workload.SubmitOptions{}, workerJobManifest)
	f.writeSource("README.md", "text")
	f.expectEqual("archive", f.mustSubmitWithCode[*v1.PyTorchJob](workload.SubmitOptions{}, workerJobManifest).Spec.RunPolicy.Code,
		first.Spec.RunPolicy.Code)
	f.writeSource("model.py", "version = 2")
	_, err := f.submitWithCode(workload.SubmitOptions{}, workerJobManifest)
	f.expectUsageError(err, "another version of its code")
	f.expectUsageError(f.getSubmitError(workload.SubmitOptions{}, workerJobManifest), "another spec")
}

func TestCodeThatCannotBeStoredChangesNothing(t *testing.T) {
	f := newSourceFixture(t)
	first := f.mustSubmitWithCode[*v1beta1.Experiment](workload.SubmitOptions{}, scriptExperimentManifest)
	f.writeSource("model.py", "version = 2")
	f.createErr = apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("denied"))
	_, err := f.submitWithCode(workload.SubmitOptions{}, scriptExperimentManifest)
	f.expectUsageError(err, "--code stores the code in Secrets")
	stored := &v1beta1.Experiment{}
	f.requireNoError(f.Get(f.Context(), client.ObjectKeyFromObject(first), stored))
	f.expectEqual("code", stored.Spec.Code, first.Spec.Code)
}

func TestCommandContinuesOnlyAnUnfinishedRunOfTheSameCode(t *testing.T) {
	f := newFixture(t)
	run := func(codeDigest string, opts workload.SubmitOptions) client.Object {
		inputs := f.mustLoad(jobManifest)
		inputs[0].IsRepeatable, inputs[0].CodeDigest = true, codeDigest
		objects, err := f.Submit(f.Context(), inputs, opts)
		f.requireNoError(err)
		return objects[0]
	}
	first := run("a", workload.SubmitOptions{})
	f.expectEqual("unfinished", run("a", workload.SubmitOptions{}).GetUID(), first.GetUID())
	f.expectEqual("edited", run("b", workload.SubmitOptions{}).GetName(), "j-2")
	f.setStatus(first, completeStatus)
	third := run("a", workload.SubmitOptions{})
	f.expectEqual("finished", third.GetName(), "j-3")
	if replaced := run("a", workload.SubmitOptions{Replace: true}); replaced.GetName() != "j-3" || replaced.GetUID() == third.GetUID() {
		t.Errorf("Replace gave %s with the UID %s, expected a new j-3", replaced.GetName(), replaced.GetUID())
	}
}

func TestMissingClaimsAndSecretsAreReported(t *testing.T) {
	t.Setenv("INHERITED", "1")
	withSources := func(volume, container string) string {
		return editManifest(jobManifest, "configMap: {name: code}", volume, "command: [first]", container)
	}
	const claim, noVolume = "persistentVolumeClaim: {claimName: data}", "emptyDir: {}"
	const optionalKey = "env: [{name: %s, valueFrom: {secretKeyRef: {name: s, key: k, optional: true}}}]"
	for _, test := range []struct {
		isLocal            bool
		manifest, fragment string
	}{
		{false, withSources(claim, ""), "no PersistentVolumeClaim data in ns"},
		{false, withSources("secret: {secretName: s}", ""), "create secret generic s"},
		{false, withSources(noVolume, "envFrom: [{secretRef: {name: s}}]"), "no Secret s in ns"},
		{false, withSources(noVolume, "env: [{name: A, valueFrom: {secretKeyRef: {name: hub, key: k}}}]"), `no key k; use one of ["token"]`},
		{false, withSources(noVolume, "env: [{name: A, valueFrom: {secretKeyRef: {name: hub, key: token}}}]"), ""},
		{true, withSources(claim, "volumeMounts: [{name: v, mountPath: /d, readOnly: true}]"), "data=./DIRECTORY"},
		{true, withSources(claim, "volumeMounts: [{name: v, mountPath: /d}]"), ""},
		{true, withSources(noVolume, fmt.Sprintf(optionalKey, "NOT_INHERITED")), "NOT_INHERITED is not set"},
		{true, withSources(noVolume, fmt.Sprintf(optionalKey, "INHERITED")), ""},
	} {
		f := newLocalFixture(t)
		f.IsLocal = test.isLocal
		f.requireNoError(f.Create(f.Context(), &corev1.Secret{Namespace: "ns", Name: "hub", Data: map[string][]byte{"token": nil}}))
		if err := f.getSubmitError(workload.SubmitOptions{IsFromFlags: true}, test.manifest); test.fragment == "" {
			f.requireNoError(err)
		} else {
			f.expectUsageError(err, test.fragment)
		}
	}
}

func TestLoadReadsTheScriptsOfWorkersWithNoRendezvous(t *testing.T) {
	f := newSourceFixture(t)
	f.IsLocal = true
	workers := editManifest(workerJobManifest, "replicas: 1", "replicas: 2")
	f.mustLoad(workers)
	if !strings.Contains(f.output.String(), "unless they are independent") {
		t.Errorf("the output lacks a warning: %s", &f.output)
	}
	mounted := editManifest(workers, "containers:", "volumes: [{name: v, configMap: {name: code}}], containers:")
	_, err := f.loadInputs(mounted, editManifest(configMapManifest, "version1", "'dist.init_process_group()'"))
	f.expectUsageError(err, "would never meet")
	f.writeSource("model.py", "dist.init_process_group()")
	_, err = f.loadInputs(workers)
	f.expectUsageError(err, "would never meet")
}
