// Regatta-operator runs Regatta's controllers against any Kubernetes cluster.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificate authorities
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/kube/managerconfig"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/internal/mpi"
	"github.com/regatta-ml/regatta/internal/operator"
	"github.com/regatta-ml/regatta/internal/outputdir"
)

func main() {
	mpi.Main(os.Args[1:])
	outputdir.Main(os.Args[1:])
	sidecar.Main(os.Args[1:])
	codearchive.Main(os.Args[1:])
	log.SetLogger(klog.Background())
	if err := run(signals.SetupSignalHandler(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// settings is the command line.
type settings struct {
	operator.Options
	cluster                   *rest.Config
	dbManagerAddress, katibDB string
}

func parse(args []string) (s settings, err error) {
	s.Options = operator.NewDefaultOptions()
	s.Tuning.Namespace = cmp.Or(os.Getenv(wellknown.EnvPodNamespace), s.Tuning.Namespace)
	training := &s.Training
	resolver, _ := os.ReadFile("/etc/resolv.conf") // outside a pod, the default holds
	flags := managerconfig.NewFlags(wellknown.OperatorName)
	namespaces := flags.String("namespace", os.Getenv(v1.EnvKubeflowNamespace), "serve only these `namespaces`, separated by commas (also "+v1.EnvKubeflowNamespace+")")
	kinds := flags.String("trial-kind", "", "allow trials of these custom resources, each as `KIND.VERSION.GROUP`, separated by commas")
	flags.StringVar(&training.GangScheduler, "gang-scheduler-name", "", "give each job a PodGroup for this `scheduler`: volcano, or one built on scheduler-plugins")
	flags.StringVar(&training.Image, "image", "", "the `image` of the helpers that run in MPI launchers and in trials; without it, this pod's")
	flags.StringVar(&training.ClusterDomain, "cluster-domain", clusterDomain(string(resolver), training.ClusterDomain), "the `domain` of the cluster's DNS names")
	deleteRunning := flags.Bool("delete-running-pods", false, "treat a job with no cleanPodPolicy as if it had Running")
	users := flags.String("hpc-user", "", "give each runasUser its id, as `NAME=UID[:GID]`, separated by commas")
	priorities := flags.String("hpc-priority", "", "give each JobTemplate's priority its class in Kueue, as `NUMBER=CLASS`, separated by commas")
	flags.StringVar(&s.HPC.GPUResource, "hpc-gpu-resource", "", "ask for a JobTemplate's GPUs as this `resource`, and not nvidia.com/gpu")
	flags.BoolVar(&s.EHPC.Enabled, "ehpc", false, "sync the JobTemplates that have a provider to Alibaba Cloud E-HPC")
	endpoints := flags.String("ehpc-endpoint", "", "let Secrets name endpoints and backends under these `URLs`, separated by commas")
	flags.StringVar(&s.dbManagerAddress, "db-manager-bind-address", "", "serve the protocol of Katib's DB manager at this `address`")
	flags.StringVar(&s.katibDB, "katib-db-manager", "", "copy the metrics of Katib's trials from its DB manager at this `address`")
	flags.TextVar(&s.Tuning.KatibUntil, "katib-until", time.Time{}, "do that only for Trials that were created by this `time`")
	if s.cluster, err = flags.ParseClusterConfig(args); err != nil {
		return s, err
	}
	s.ServingOptions = flags.ServingOptions
	items := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	if s.Namespaces = items(*namespaces); *deleteRunning {
		training.CleanPodPolicy = v1.CleanPodPolicyRunning
	}
	s.HPC.Users, s.HPC.Priorities, s.EHPC.Endpoints = items(*users), items(*priorities), items(*endpoints)
	err = errors.Join(s.Tuning.AllowKinds(items(*kinds)), s.HPC.Validate(), s.EHPC.Validate())
	return s, err
}

func run(ctx context.Context, args []string) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	if s.Training.Image == "" {
		s.Training.Image, err = ownImage(ctx, s.cluster, s.Tuning.Namespace)
	}
	if err == nil && s.dbManagerAddress != "" {
		s.Tuning.Metrics, err = new(net.ListenConfig).Listen(ctx, "tcp", s.dbManagerAddress)
		s.Tuning.ShutdownStarted, ctx = ctx.Done(), outlast(ctx, handover)
	}
	if err == nil && s.katibDB != "" {
		s.Tuning.KatibDB, err = dbmanager.NewClient(s.katibDB)
	}
	if err != nil {
		return err
	}
	controllers, err := operator.New(ctx, s.cluster, s.Options)
	if err != nil {
		return err
	}
	return controllers.Run(ctx)
}

// handover is how long a pod that is being replaced keeps answering trials, while its successor starts.
// Katib's SDK does not try a report again, so one that found nobody there would fail its trial.
const handover = 10 * time.Second

// outlast returns a context that ends some time after another.
func outlast(ctx context.Context, by time.Duration) context.Context {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later
}

// ownImage asks for it, since kustomize or an admission webhook may have put another in the pod than was installed.
func ownImage(ctx context.Context, cluster *rest.Config, namespace string) (string, error) {
	name := os.Getenv(wellknown.EnvPodName)
	if name == "" {
		return wellknown.OperatorName, nil
	}
	core, err := corev1client.NewForConfig(cluster)
	if err != nil {
		return "", err
	}
	pod, err := core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("finding this pod's image: %w", err)
	}
	own := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == wellknown.OperatorName })
	return pod.Spec.Containers[max(own, 0)].Image, nil
}

// clusterDomain reads the domain from a pod's resolv.conf, whose search list has svc.DOMAIN.
func clusterDomain(resolver, otherwise string) string {
	for line := range strings.Lines(resolver) {
		words := strings.Fields(line)
		for i := 2; i < len(words) && words[0] == "search"; i++ {
			if domain, ok := strings.CutPrefix(words[i], "svc."); ok && strings.HasSuffix(words[i-1], "."+words[i]) {
				return strings.TrimSuffix(domain, ".")
			}
		}
	}
	return otherwise
}
