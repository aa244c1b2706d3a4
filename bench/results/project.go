package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/regatta-ml/regatta/bench/internal/meter"
	"github.com/regatta-ml/regatta/client/clientset/versioned"
)

// project is a directory, with the program that is run in it.
type project struct{ regatta, dir string }

func (p project) run(ctx context.Context, args ...string) (string, error) {
	cmd, err := meter.Command(ctx, p.dir, p.regatta, args...)
	if err = cmp.Or(err, os.MkdirAll(p.dir, 0o700)); err != nil {
		return "", err
	}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return string(out), err
}

const program = `BEGIN { loss = (log(ARGV[1]) / log(10) + 3)^2 / 5 + (ARGV[2] - 0.2)^2 + (ARGV[3] - 5)^2 / 40 + ARGV[4] / 2000 + 0.3 * (ARGV[5] == "sgd")
  print "loss=" loss, "accuracy=" 1 / (1 + loss) }`

func (p project) measure(ctx context.Context, f *figures, trials int) error {
	tune := strings.Fields("tune --name e -p lr=log:1e-5..0.1 -p dropout=0..0.6 -p layers=1..8 -p batch=16,32,64,128 -p opt=adam,sgd,lion " +
		"--minimize loss --metric accuracy --algorithm tpe -j 8 --trials " + fmt.Sprint(trials) + " -- awk")
	if _, err := p.run(ctx, append(tune, program, "{lr}", "{dropout}", "{layers}", "{batch}", "{opt}")...); err != nil {
		return err
	}
	command := func(row, line string) error {
		return f.time(row, func() error { _, err := p.run(ctx, strings.Fields(line)...); return err })
	}
	if err := command("regatta best, starting the cluster", "best e"); err != nil {
		return err
	}
	address, stop, err := meter.Serve(ctx, p.dir, p.regatta, "ui") // which also keeps the cluster running
	if err != nil {
		return err
	}
	defer stop()
	trial, err := p.pace(ctx, f)
	if err != nil {
		return err
	}
	time.Sleep(time.Duration(trials) * time.Millisecond) // while the controllers look over what is stored
	for _, line := range []string{
		"version", "get", "why e", "best e", "best e -o job", "trials e", "trials e -o csv", "trials e --sort best --limit 10 -o json", "trials e -o json",
		"importance e", "logs TRIAL", "report e -o -",
	} {
		if err := command("regatta "+line, strings.ReplaceAll(line, "TRIAL", trial)); err != nil {
			return err
		}
	}
	return cmp.Or(p.largest(ctx, f), p.client(ctx, f, trial), pages(ctx, f, address, trial))
}

// pace adds how long the first thousand trials and the last took to start, and returns the name of a trial.
func (p project) pace(ctx context.Context, f *figures) (string, error) {
	out, err := p.run(ctx, "trials", "e", "-o", "csv")
	if err != nil {
		return "", err
	}
	rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil {
		return "", err
	}
	created := func(row int) time.Time {
		at, _ := time.Parse(time.RFC3339, rows[row][slices.Index(rows[0], "created")])
		return at
	}
	cell, last := "-", len(rows)-1
	if last >= 2000 {
		cell = fmt.Sprint(created(1001).Sub(created(1)), ", ", created(last).Sub(created(last-1000)))
	}
	f.add("the first and the last 1,000 trials", cell)
	return rows[last][0], nil
}

func (p project) clientset() (*versioned.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(p.dir, ".regatta", "kubeconfig"))
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return versioned.NewForConfig(config)
}

func (p project) client(ctx context.Context, f *figures, trial string) error {
	set, err := p.clientset()
	if err != nil {
		return err
	}
	trials := set.KubeflowV1beta1().Trials(metav1.NamespaceDefault)
	return cmp.Or(
		f.time("Go client, one Trial", func() error { _, err := trials.Get(ctx, trial, metav1.GetOptions{}); return err }),
		f.time("Go client, every Trial", func() error { _, err := trials.List(ctx, metav1.ListOptions{}); return err }))
}

// largest adds the size, as JSON, of the largest object of the Experiment's.
func (p project) largest(ctx context.Context, f *figures) error {
	set, err := p.clientset()
	if err != nil {
		return err
	}
	var most int
	for _, resource := range []string{
		"kubeflow.org/v1beta1/experiments", "kubeflow.org/v1beta1/suggestions", "kubeflow.org/v1beta1/trials", "regatta.run/v1alpha1/trialpages", "regatta.run/v1alpha1/trialcurves",
	} {
		var list struct{ Items []json.RawMessage }
		data, err := set.Discovery().RESTClient().Get().AbsPath("/apis", resource).DoRaw(ctx)
		if err = cmp.Or(err, json.Unmarshal(data, &list)); err != nil {
			return err
		}
		for _, item := range list.Items {
			most = max(most, len(item))
		}
	}
	f.add("the largest object", fmt.Sprint(most>>10, " KiB"))
	return nil
}
