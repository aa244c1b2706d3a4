package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/manifest"
)

const maxProcessesPerNode = 1024

func (o *tuneOptions) addPodFlags(cmd *cobra.Command) {
	cmd.Flags().AddFlagSet(newCommandPodFlags(&o.PodOptions))
	addCodeFlags(cmd, &o.PodOptions, "run the command in this `image`, on a cluster or with --runtime container")
}

// addCodeFlags adds the flags that name the program's image and source, which also apply to some files.
func addCodeFlags(cmd *cobra.Command, pod *tunespec.PodOptions, imageUsage string) {
	cmd.Flags().StringVar(&pod.Image, "image", "", imageUsage)
	cmd.Flags().Func("code", "run in this `directory`; an image gets a copy of the files that git does not ignore", func(text string) error {
		info, err := os.Stat(text)
		if err != nil || !info.IsDir() {
			return errors.New("it is not a directory; name the one that holds the source, or . for the working directory")
		}
		pod.CodeDirectory = filepath.Clean(text)
		if current, err := os.Stat("."); err == nil && os.SameFile(info, current) {
			pod.CodeDirectory = "."
		}
		return nil
	})
	_ = cmd.MarkFlagDirname("code") // The flag exists.
}

// newCommandPodFlags returns the flags that describe the pods of a command. A manifest has fields for those.
func newCommandPodFlags(pod *tunespec.PodOptions) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Func("nodes", "run the command on `N` nodes, with the variables of torch.distributed", func(text string) (err error) {
		pod.NodeCount, err = parseCount(text, v1.MaxReplicas)
		return err
	})
	flags.Func("nproc-per-node", "with --nodes, start `N` processes on each node (default one per GPU)", func(text string) (err error) {
		pod.ProcessCount, err = parseCount(text, maxProcessesPerNode)
		return err
	})
	addResourceFlag := func(flag string, name corev1.ResourceName, usage string) {
		flags.Func(flag, usage, func(text string) error { return setResource(pod, name, text) })
	}
	addResourceFlag("gpus", wellknown.GPUResource, "reserve `N` GPUs for each pod; without this, local pods share all the machine's")
	addResourceFlag("cpus", corev1.ResourceCPU, "reserve `N` CPUs for each pod")
	addResourceFlag("memory", corev1.ResourceMemory, "give each pod this `amount` of memory, such as 8Gi")
	flags.Func("volume", "mount a claim as `CLAIM:PATH[:ro]`; on this machine also ./DIR:PATH, or CLAIM=./DIR:PATH for both",
		appendParsed(&pod.Volumes, tunespec.ParseVolume))
	flags.Func("env", "set a variable, as `NAME=VALUE`", appendParsed(&pod.Variables, tunespec.ParseVariable))
	flags.Func("secret", "pass the keys of a `SECRET` as variables; VARIABLE=SECRET/KEY passes one, and SECRET:PATH mounts them as files",
		appendParsed(&pod.Secrets, tunespec.ParseSecret))
	flags.Func("run-as", "in an image, run as this user `ID`, under the restricted Pod Security Standard", func(text string) error {
		id, err := parseCount(text, math.MaxInt32)
		pod.UserID = new(int64(id))
		return err
	})
	return flags
}

// appendParsed returns the setter of a flag that can be repeated.
func appendParsed[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		item, err := parse(text)
		*list = append(*list, item)
		return err
	}
}

func parseCount(text string, maxCount int64) (int32, error) {
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count < 1 || count > maxCount {
		return 0, fmt.Errorf("write an integer from 1 to %d", maxCount)
	}
	return int32(count), nil
}

func setResource(pod *tunespec.PodOptions, name corev1.ResourceName, text string) error {
	quantity := resource.MustParse("-1")
	if manifest.IsQuantity(text) {
		quantity = resource.MustParse(text)
	}
	if quantity.Sign() < 0 || name == corev1.ResourceMemory && quantity.Value() < 1<<20 {
		return errors.New("write a number of GPUs or CPUs like 2, and memory like 8Gi or 500Mi")
	}
	if pod.Resources == nil {
		pod.Resources = corev1.ResourceList{}
	}
	pod.Resources[name] = quantity
	return nil
}
