// Package mpi is what runs inside an MPIJob's launcher pod: the wait for the workers, and the remote
// shell that starts processes in them through the API.
package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/outputdir"
)

// The commands, each with its arguments.
const (
	SetupCommand = "mpi-setup" // NAMESPACE JOB WORKERS TARGET installs this program and waits for some workers
	HostsCommand = "mpi-hosts" // NAMESPACE JOB SLOTS prints the running workers, for Horovod
	ShellCommand = "mpi-shell" // NAMESPACE CONTAINER POD WORD... acts as rsh
)

// Main takes over the process, and never returns, if its arguments are one of the commands.
func Main(args []string) {
	if len(args) < 4 || !slices.Contains([]string{SetupCommand, HostsCommand, ShellCommand}, args[0]) {
		return
	}
	err := run(context.Background(), args[0], args[1], args[2:])
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		os.Exit(exit.Code)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", args[0], err)
		os.Exit(255) // as ssh does
	}
	os.Exit(0)
}

type launcher struct {
	config    *rest.Config
	core      corev1client.CoreV1Interface
	namespace string
}

func run(ctx context.Context, command, namespace string, args []string) (err error) {
	l := launcher{namespace: namespace}
	if path := os.Getenv(wellknown.EnvKubeconfig); path != "" {
		l.config, err = clientcmd.BuildConfigFromFlags("", path)
	} else {
		l.config, err = rest.InClusterConfig()
	}
	if err != nil {
		return err
	}
	if l.core, err = corev1client.NewForConfig(l.config); err != nil {
		return err
	}
	switch command {
	case ShellCommand:
		return l.shell(ctx, args[0], args[1], args[2:])
	case HostsCommand:
		workers, err := l.runningWorkers(ctx, args[0])
		for _, name := range workers {
			fmt.Printf("%s:%s\n", name, args[1])
		}
		return err
	}
	n, err := strconv.Atoi(args[1])
	if err = errors.Join(err, install(args[len(args)-1])); err == nil {
		l.await(ctx, args[0], n)
	}
	return err
}

func install(target string) error {
	if os.Getenv(wellknown.EnvKubeconfig) == "" {
		return outputdir.InstallProgram(target)
	}
	self, err := os.Executable()
	if err = errors.Join(err, os.RemoveAll(target)); err != nil {
		return err
	}
	return os.Symlink(self, target) // the launcher's other containers see the same files
}

// await outlasts errors: the launcher's rights may take a moment to apply, and failing would fail the job.
func (l launcher) await(ctx context.Context, job string, n int) {
	said := ""
	for pause := 50 * time.Millisecond; ; pause = min(pause+pause/4, 2*time.Second) {
		workers, err := l.runningWorkers(ctx, job)
		if err == nil && len(workers) >= n {
			return
		}
		news := fmt.Sprintf("%d of %d workers are running", len(workers), n)
		if err != nil {
			news = err.Error()
		}
		if news != said {
			said = news
			fmt.Println(news)
		}
		time.Sleep(pause)
	}
}

// runningWorkers returns, sorted, the workers in which a process can be started.
func (l launcher) runningWorkers(ctx context.Context, job string) ([]string, error) {
	selector := labels.Set{v1.JobNameLabel: job, v1.OperatorNameLabel: (&v1.MPIJob{}).Parts().OperatorName(), v1.ReplicaTypeLabel: "worker"}
	pods, err := l.core.Pods(l.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil &&
			!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil }) {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (l launcher) shell(ctx context.Context, container, pod string, words []string) error {
	if container == "" {
		found, err := l.core.Pods(l.namespace).Get(ctx, pod, metav1.GetOptions{})
		if err != nil {
			return err
		}
		container = found.Spec.Containers[0].Name
	}
	options := &corev1.PodExecOptions{Container: container, Command: []string{"/bin/sh", "-c", strings.Join(words, " ")}, Stdout: true, Stderr: true}
	request := l.core.RESTClient().Post().Namespace(l.namespace).Resource("pods").Name(pod).SubResource("exec").VersionedParams(options, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(l.config, "POST", request.URL())
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: os.Stdout, Stderr: os.Stderr})
}
