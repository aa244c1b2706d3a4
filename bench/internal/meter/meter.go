// Package meter holds the instruments that the benchmarks share.
package meter

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Writes counts requests by their resource and verb, such as "pods/status PATCH".
type Writes map[string]float64

var writeCounter = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(\w+)".*subresource="(\w*)",verb="(POST|PUT|PATCH|APPLY|DELETE\w*)".*\} (\S+)$`)

// CountWrites returns the API server's own count of writes, refused ones included, apart from those of leases.
func CountWrites(ctx context.Context, api kubernetes.Interface) (Writes, error) {
	metrics, err := api.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	writes := Writes{}
	for _, m := range writeCounter.FindAllStringSubmatch(string(metrics), -1) {
		if n, _ := strconv.ParseFloat(m[4], 64); m[1] != "leases" {
			writes[strings.TrimSuffix(m[1]+"/"+m[2], "/")+" "+m[3]] += n
		}
	}
	return writes, err
}

// Since returns the writes that have been added to an earlier count.
func (w Writes) Since(earlier Writes) Writes {
	added := Writes{}
	for kind, n := range w {
		added[kind] = n - earlier[kind]
	}
	return added
}

// Total adds them up.
func (w Writes) Total() (total float64) {
	for _, n := range w {
		total += n
	}
	return total
}

// PrintEach lists the writes for each of n things, without the rarest.
func (w Writes) PrintEach(out io.Writer, n int) {
	for _, kind := range slices.Sorted(maps.Keys(w)) {
		if each := w[kind] / float64(n); each >= 0.05 {
			fmt.Fprintf(out, "  %5.2f  %s\n", each, kind)
		}
	}
	fmt.Fprintf(out, "  %5.2f  in all\n", w.Total()/float64(n))
}

// MiB returns a figure of a Linux process's memory: VmRSS for what is resident, or VmHWM for the peak of that.
func MiB(pid int32, field string) (float64, error) {
	var kiB float64
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, rest, _ := strings.Cut(string(status), field+":")
		_, err = fmt.Sscan(rest, &kiB)
	}
	return kiB / 1024, err
}

// Each calls do for 0 to n-1, several at a time.
func Each(n int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// AddBystanders creates 10,000 pods that have nothing to do with Regatta, and that no scheduler places.
func AddBystanders(ctx context.Context, api kubernetes.Interface, namespace string) error {
	return Each(10_000, func(int) error {
		_, err := api.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
			GenerateName: "unrelated-",
			Spec:         corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "main", Image: "other:1"}}},
		}, metav1.CreateOptions{})
		return err
	})
}
