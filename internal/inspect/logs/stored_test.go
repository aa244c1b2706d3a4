package logs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/podlog"
	"github.com/regatta-ml/regatta/internal/workload"
)

// writeRuns stores the log of each run of a pod's container.
func writeRuns(t *testing.T, podDirectory string, outputs ...string) {
	t.Helper()
	if err := os.MkdirAll(podDirectory, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, output := range outputs {
		writer, err := podlog.Create(podDirectory, "pytorch")
		if err != nil {
			t.Fatal(err)
		}
		_, writeErr := io.WriteString(writer, output)
		if err := errors.Join(writeErr, writer.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLogsOfDeletedPodsComeFromTheirFiles(t *testing.T) {
	job := &v1.PyTorchJob{Namespace: "ns", Name: "j"}
	workers := &v1.ReplicaSpec{Replicas: new(int32(2)), RestartPolicy: v1.RestartPolicyOnFailure}
	workers.Template.Spec.Containers = []corev1.Container{{Name: "pytorch", Image: "i"}}
	job.Spec.PyTorchReplicaSpecs = map[v1.ReplicaType]*v1.ReplicaSpec{"Worker": workers}
	job.Status.ReplicaStatuses = map[v1.ReplicaType]*v1.ReplicaStatus{"Worker": {FailedIndexes: "1"}}
	condition.Set(&job.Status.Conditions, v1.JobFailed, true, "", "", time.Time{})
	core := &fakecorev1.FakeCoreV1{Fake: &clienttesting.Fake{}}
	core.AddReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewNotFound(corev1.Resource("pods"), "")
	})
	c := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(job).Build()
	reader := Reader{&inspect.Cluster{WithWatch: c, IsLocal: true, Core: core, State: local.State(t.TempDir())}}
	directory := reader.getDirectory(job)
	writeRuns(t, filepath.Join(directory, "j-worker-0"), "earlier run\n", "omitted\nlatest run\n")
	writeRuns(t, filepath.Join(directory, "j-worker-1"), "crash\n", "interrupted restart\n")

	actual, isFound, err := reader.ReadTail(t.Context(), job, workload.LogOptions{TailLines: 1})
	if expected := []string{"[j-worker-0] latest run", "[j-worker-1] crash"}; err != nil || !isFound || !slices.Equal(actual, expected) {
		t.Errorf("ReadTail returned %q, %t and %v, expected %q", actual, isFound, err, expected)
	}
	if err := reader.CheckFiles(job); err != nil {
		t.Error(err)
	}
	if err := os.Truncate(podlog.Path(filepath.Join(directory, "j-worker-0"), "pytorch", false), 5); err != nil {
		t.Fatal(err)
	}
	if err := reader.CheckFiles(job); err == nil || !strings.Contains(err.Error(), "has been truncated") {
		t.Errorf("a truncated file gave %v", err)
	}
}
