//go:build integration && scenario && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/local"
)

func TestScenarioDamagedStateIsRepairedOrRefused(t *testing.T) {
	intact := newUser(t).alone()
	manifest := experiment{values: "'1', '2'", script: "echo @ >> ran; echo loss=@"}.String()
	intact.run(manifest, 0)
	for name, c := range map[string]struct {
		damage, command string
		status          int
		message         string
	}{
		"database":     {"truncate -s 100000 etcd/member/snap/db", "run -", 0, "rebuilt from the write-ahead log"},
		"wal":          {"rm etcd/member/wal/*.wal", "run -", 0, "rebuilt from the database, which is complete"},
		"both":         {"rm etcd/member/wal/*.wal; : > etcd/member/snap/db", "run -", 1, "cannot be recovered"},
		"etcd":         {"rm -r etcd", "run -", 1, "db is missing"},
		"format":       {": > format", "run -", 0, "held no version number"},
		"missing-logs": {"rm -r logs", "logs e", 1, "log files of experiment/e are missing"},
		"cut-logs":     {"truncate -s 10 logs/*/*/*/*/*", "logs e", 1, "has been truncated"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).alone()
			u.namespace = intact.namespace
			damage := `cp -a "$0" "$1" && cd "$1" && ` + c.damage
			u.must(exec.CommandContext(u.Context(), "sh", "-c", damage, intact.state, u.state).Run())
			run := u.start(manifest, strings.Fields(c.command)...).exits(c.status)
			u.contains(&run.stderr, c.message)
			if c.status == 0 {
				u.contains(&run.stdout, "loss=1")
			}
			u.equal("the trials that ran again", u.lines("ran"), "[]")
		})
	}
}

func TestScenarioLogsOutliveATTLUntilTheyAreDeleted(t *testing.T) {
	u := newUser(t)
	u.start(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: expiring}, spec: {runPolicy: {ttlSecondsAfterFinished: 1},
  pytorchReplicaSpecs: {Master: {template: {spec: {containers: [{name: pytorch, image: x, command: [seq, '3']}]}}}}}}`, "run", "-").exits(0)
	u.await("the job has been deleted", func() bool {
		get := u.start("", "get", "pytorchjob/expiring")
		return get.Wait() != nil && strings.Contains(get.stderr.String(), "no longer exists, but its logs do")
	})
	u.equal("the log", u.start("", "logs", "expiring", "--tail", "2").exits(0).stdout.String(), "2\n3\n")
	u.contains(&u.start("", "delete", "expiring").exits(0).stdout, "logs of pytorchjob/expiring deleted")
	_, err := os.Stat(shared.state.Logs(u.namespace, "PyTorchJob", "expiring"))
	u.equal("that the logs are gone", os.IsNotExist(err), true)
	u.contains(&u.start("", "logs", "expiring").exits(2).stderr, "nothing is named")
}

func TestScenarioOldStateDirectoryGetsTheCurrentCRDs(t *testing.T) {
	u := newUser(t).alone()
	u.unpack(filepath.Join("testdata", "state", "format-1.tar.zst"))
	connection, err := local.Connect(u.Context(), local.State(u.state), func(note string) { t.Errorf("got the note %q", note) })
	u.must(err)
	defer connection.Close()
	u.must(connection.Provide(u.Context(), "JAXJob", "JobRun"))
	client, err := crdclient.NewForConfig(connection.Config)
	u.must(err)
	names := []string{"experiments.kubeflow.org", "trials.kubeflow.org", "jaxjobs.kubeflow.org", "jobruns.regatta.run"}
	current := slices.DeleteFunc(deploy.CRDs(), func(crd deploy.CRD) bool { return !slices.Contains(names, crd.Name) })
	u.equal("the number of CRDs", len(current), len(names))
	for _, source := range current {
		var expected apiextensionsv1.CustomResourceDefinition
		u.must(yaml.Unmarshal(source.Manifest, &expected))
		stored, err := client.CustomResourceDefinitions().Get(u.Context(), source.Name, metav1.GetOptions{})
		u.must(err)
		u.equal("that the schema of "+source.Name+" is current",
			equality.Semantic.DeepEqual(stored.Spec.Versions[0].Schema, expected.Spec.Versions[0].Schema), true)
	}
}
