package main

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/local"
)

// unpack puts an archive's files in the user's directory.
func (u *user) unpack(archive string) {
	file, err := os.Open(archive)
	u.must(err)
	defer file.Close()
	unzipped, err := zstd.NewReader(file)
	u.must(err)
	defer unzipped.Close()
	for entries := tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		u.must(err)
		if entry.Typeflag == tar.TypeDir {
			u.must(os.MkdirAll(filepath.Join(u.dir, entry.Name), 0o700))
			continue
		}
		data, err := io.ReadAll(entries)
		u.must(errors.Join(err, os.WriteFile(filepath.Join(u.dir, entry.Name), data, entry.FileInfo().Mode())))
	}
}

// The archive stands for the projects that users already have. Never regenerate it: if this test fails, the change needs
// a migration. A new format joins it with an archive of its own, made without identity.pem, tokens.csv and cluster.log.
func TestAStateDirectoryOfFormat1OpensWhole(t *testing.T) {
	u := newUser(t).alone()
	u.namespace = "default"
	u.unpack("testdata/state/format-1.tar.zst")
	connection, err := local.Connect(u.Context(), local.State(u.state), func(string) {})
	u.must(err)
	defer connection.Close()
	u.must(connection.Provide(u.Context(), "JAXJob", "JobRun"))
	api, err := client.New(connection.Config, client.Options{Scheme: scheme.New()})
	u.must(err)
	get := func(name string, into client.Object) {
		u.must(api.Get(u.Context(), client.ObjectKey{Namespace: u.namespace, Name: name}, into))
	}

	var (
		finished v1beta1.Experiment
		curves   regatta.TrialCurves
		training v1.JAXJob
		array    regatta.JobRun
	)
	get("finished", &finished)
	get("finished-hfg00002", &curves)
	get("training", &training)
	get("array", &array)
	u.equal("the finished Experiment", []any{len(finished.Validate()), finished.Finished(), finished.Status.TrialsSucceeded}, "[0 true 2]")
	points, err := curves.Sources[0].Curves[0].Points()
	u.must(err)
	var values []string
	for _, p := range points {
		values = append(values, p.Value)
	}
	u.equal("the curve", values, "[0.92 0.52 0.12]")
	u.equal("that the jobs have ended", []bool{training.Parts().Status.Is(v1.JobSucceeded), array.Finished()}, "[true true]")
	for name, lines := range map[string][]string{
		"finished": {"loss=0.92", "loss=0.11"},
		"training": {"process 0 has trained", "process 1 has trained"},
		"array":    {"element 1 is done", "element 2 is done"},
	} {
		u.contains(&u.start("", "logs", name).exits(0).stdout, lines...)
	}

	// The trial that was interrupted reports what an earlier one left in a claim.
	u.write("first", "")
	u.write("go", "")
	_, trials := u.start("", "run", "interrupted.yaml", "-o", "json").result(0)
	u.equal("the results", []string{metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2"))}, `["0.7 0.7 0.7" "0.3 0.3 0.3"]`)
	u.equal("what ran", u.lines("ran"), "[2]")
}
