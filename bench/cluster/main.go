// Cluster measures an Experiment of one-second trials on a cluster with a real kubelet, where the operator, or
// Katib, is installed. It reads the operator's memory from /proc, so that cluster must be on this machine.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/bench/internal/meter"
	"github.com/regatta-ml/regatta/client/clientset/versioned"
)

//go:embed sleep.yaml
var manifest []byte

const (
	namespace = metav1.NamespaceDefault
	// rest is how long things are left to settle before they are counted.
	rest = 6 * time.Second
)

type cluster struct {
	core    kubernetes.Interface
	regatta versioned.Interface
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the `file` that names the cluster")
	repeats := flag.Int("repeats", 3, "runs of the Experiment")
	bystanders := flag.Bool("bystanders", true, "end by adding 10,000 unrelated pods, which stay")
	flag.Parse()
	if err := report(context.Background(), *kubeconfig, *repeats, *bystanders); err != nil {
		log.Fatal(err)
	}
}

func report(ctx context.Context, kubeconfig string, repeats int, bystanders bool) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	c := cluster{kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)}
	e := &v1beta1.Experiment{}
	err = errors.Join(yaml.Unmarshal(manifest, e), printMemory("idle"))
	for i := 0; i < repeats && err == nil; i++ {
		err = errors.Join(c.measure(ctx, e), c.measureFloor(ctx, e))
	}
	if err == nil {
		err = printMemory("idle after those")
	}
	if err == nil && bystanders {
		err = errors.Join(meter.AddBystanders(ctx, c.core, namespace), printMemory("with 10,000 unrelated pods"))
	}
	return err
}

// printMemory finds the operator among the processes of this network namespace's cluster.
func printMemory(when string) error {
	time.Sleep(rest)
	all, err := process.Processes()
	all = slices.DeleteFunc(all, func(p *process.Process) bool {
		command, _ := p.Cmdline()
		return !strings.HasPrefix(command, "regatta-operator --leader-elect")
	})
	if len(all) != 1 {
		fmt.Printf("%s: the memory is not measured, since %d operators run on this machine\n", when, len(all))
		return err
	}
	resident, residentErr := meter.MiB(all[0].Pid, "VmRSS")
	own, ownErr := meter.MiB(all[0].Pid, "RssAnon")
	fmt.Printf("%s: %.1f MiB resident, %.1f of them not the program's file\n", when, resident, own)
	return errors.Join(residentErr, ownErr)
}

func (c cluster) measure(ctx context.Context, e *v1beta1.Experiment) error {
	experiments := c.regatta.KubeflowV1beta1().Experiments(namespace)
	before, err := meter.CountWrites(ctx, c.core)
	if err != nil {
		return err
	}
	began := time.Now()
	if e, err = experiments.Create(ctx, e, metav1.CreateOptions{}); err != nil {
		return err
	}
	started, reported, err := c.awaitContainer(ctx, e)
	first := started.Sub(began)
	if err == nil {
		e, err = c.awaitEnd(ctx, e)
	}
	whole, trials := time.Since(began), *e.Spec.MaxTrialCount
	if err != nil || e.Status.TrialsSucceeded != trials {
		return errors.Join(err, fmt.Errorf("%d of %d trials succeeded", e.Status.TrialsSucceeded, trials))
	}
	time.Sleep(rest)
	after, err := meter.CountWrites(ctx, c.core)
	fmt.Printf("first container after %.2f s (in its status after %.2f s), all done after %.1f s, %.2f trials/s in between; writes per trial:\n",
		first.Seconds(), reported.Sub(began).Seconds(), whole.Seconds(), float64(trials)/(whole-first).Seconds())
	after.Since(before).PrintEach(os.Stdout, int(trials))
	err = errors.Join(err, experiments.Delete(ctx, e.Name, metav1.DeleteOptions{}))
	time.Sleep(2 * rest)
	return err
}

func (c cluster) awaitEnd(ctx context.Context, e *v1beta1.Experiment) (*v1beta1.Experiment, error) {
	changes, err := c.regatta.KubeflowV1beta1().Experiments(namespace).Watch(ctx, metav1.SingleObject(e.ObjectMeta))
	if err != nil {
		return e, err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if now, ok := event.Object.(*v1beta1.Experiment); ok && now.Finished() {
			return now, nil
		}
	}
	return e, errors.New("the watch of the Experiment has ended")
}

// awaitContainer returns when the first container to show in a pod's status had started, and when it showed. A
// status has only whole seconds, so the start is taken to be a second before the container printed.
func (c cluster) awaitContainer(ctx context.Context, e *v1beta1.Experiment) (started, reported time.Time, err error) {
	pods := c.core.CoreV1().Pods(namespace)
	changes, err := pods.Watch(ctx, metav1.ListOptions{LabelSelector: v1beta1.LabelTrial, ResourceVersion: "0"})
	if err != nil {
		return started, reported, err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.ContainerID != "" }) {
			reported = time.Now()
			line, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{Container: e.Spec.TrialTemplate.PrimaryContainerName, Follow: true, Timestamps: true}).DoRaw(ctx)
			if len(line) == 0 { // Katib sends the output to a file
				return pod.Status.StartTime.Time, reported, err
			}
			stamp, _, _ := strings.Cut(string(line), " ")
			printed, stampErr := time.Parse(time.RFC3339Nano, stamp)
			return printed.Add(-time.Second), reported, errors.Join(err, stampErr)
		}
	}
	return started, reported, errors.New("the watch of pods has ended")
}
