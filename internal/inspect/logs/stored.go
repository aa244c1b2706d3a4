package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local/podlog"
	"github.com/regatta-ml/regatta/internal/workload"
)

// getDirectory returns where the local cluster stores the logs of an object's pods, or "". It is named for the root owner.
func (r Reader) getDirectory(object client.Object) string {
	kind, name := workload.GetKind(object), object.GetName()
	if metav1.GetControllerOf(object) != nil {
		kind, name = workload.FindAncestor(object, workload.ListKinds(workload.RoleWorkload))
	}
	if !r.IsLocal || name == "" {
		return ""
	}
	return r.State.Logs(object.GetNamespace(), kind.Kind, name)
}

// printStoredSource prints a source's log file, if there is one.
func (p *printer) printStoredSource(ctx context.Context, source workload.LogSource) error {
	if p.directory == "" {
		return nil
	}
	// If a container in a crash loop has a previous run, it was stopped during a restart, and that run has the error.
	podDirectory := filepath.Join(p.directory, source.PodName)
	err := p.printFile(ctx, podlog.Path(podDirectory, source.Container, source.WasInCrashLoop), source.Label)
	if source.WasInCrashLoop && errors.Is(err, fs.ErrNotExist) {
		err = p.printFile(ctx, podlog.Path(podDirectory, source.Container, false), source.Label)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (p *printer) printFile(ctx context.Context, path, label string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(podlog.Copy(ctx, writer, file, podlog.Options{TailLines: p.getTailLines()}))
	}()
	return p.copyLines(label, reader)
}

// ListFiles returns the log files in a workload's directory. If container is set, it returns only that container's.
func ListFiles(directory, container string) []podlog.Entry {
	return slices.DeleteFunc(podlog.List(directory), func(file podlog.Entry) bool { return container != "" && file.Container != container })
}

// PrintFiles prints log files, with labels if there are several. It needs no object in the API.
func PrintFiles(ctx context.Context, out io.Writer, files []podlog.Entry, opts workload.LogOptions) error {
	p := &printer{LogOptions: opts, out: out}
	hasSeveralContainers := slices.ContainsFunc(files, func(file podlog.Entry) bool { return file.Container != files[0].Container })
	for _, file := range files {
		var label string
		if hasSeveralContainers {
			label = file.Pod + "/" + file.Container
		} else if len(files) > 1 {
			label = file.Pod
		}
		if err := p.printFile(ctx, file.Path, label); err != nil {
			return err
		}
	}
	return nil
}

// CheckFiles returns an error if the log files of a finished local object have been deleted or truncated.
func (r Reader) CheckFiles(object client.Object) error {
	directory, status, hasOwner := r.getDirectory(object), workload.GetStatus(object), metav1.GetControllerOf(object) != nil
	if directory == "" || !status.IsDone {
		return nil
	}
	var files []podlog.Entry
	var mustHaveFiles bool
	if trial, isTrial := object.(*v1beta1.Trial); isTrial { // A Trial shares its Experiment's directory.
		mustHaveFiles = trial.State() == v1beta1.ConditionSucceeded && len(trial.Status.Pods) > 0 && hasOwner
		for _, pod := range trial.Status.Pods {
			files = append(files, podlog.ListPod(filepath.Join(directory, pod))...)
		}
	} else if !hasOwner && workload.GetKind(object).Role == workload.RoleWorkload {
		_, err := os.Stat(directory)
		files, mustHaveFiles = podlog.List(directory), status.IsSucceeded && errors.Is(err, fs.ErrNotExist)
	}
	if mustHaveFiles && len(files) == 0 {
		return fmt.Errorf("the log files of %s are missing from %s; its results are stored separately", workload.GetTitle(object), directory)
	}
	for _, file := range files {
		if podlog.IsTruncated(file.Path) {
			return fmt.Errorf("the log file %s has been truncated, so output is missing; the results of %s are stored separately",
				file.Path, workload.GetTitle(object))
		}
	}
	return nil
}
