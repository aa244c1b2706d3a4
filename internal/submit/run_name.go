package submit

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

// resolveRunName names the job of a command after the unfinished run of the same code, which it continues. Otherwise the job
// is a new run, NAME, NAME-2 and so on, or with isReplacing takes the name of the latest. A finished run is never
// reused, since its data, its packages or its image may have changed.
func (s *Submitter) resolveRunName(ctx context.Context, in *workload.Input, isReplacing bool) error {
	baseName := in.Object.GetName()
	selector := labels.Set{wellknown.LabelCommand: baseName}
	in.Object.SetLabels(labels.Merge(in.Object.GetLabels(), selector))
	inNamespace := client.InNamespace(in.Object.GetNamespace())
	runs, err := s.ListObjects(ctx, in.Object.GroupVersionKind(), inNamespace, client.MatchingLabels(selector))
	if err != nil {
		return err
	}
	var latest client.Object
	latestNumber, digests := 0, computeDigests(in)
	for _, run := range runs {
		isActive := !workload.GetStatus(run).IsDone && run.GetDeletionTimestamp() == nil
		if isActive && !isReplacing && run.GetAnnotations()[workload.AnnotationDigests] == digests {
			in.Object.SetName(run.GetName())
			in.Printf("Continuing %s, which has not finished; --replace starts it over.", in.GetTitle())
			return nil
		}
		number, _ := strconv.Atoi(strings.TrimPrefix(run.GetName(), baseName+"-")) // The first run's name has no number.
		if max(number, 1) > latestNumber {
			latest, latestNumber = run, max(number, 1)
		}
	}
	switch {
	case latest == nil:
	case isReplacing:
		in.Object.SetName(latest.GetName())
	default:
		in.Object.SetName(fmt.Sprint(baseName, "-", latestNumber+1))
		in.Printf("This is a new run, %s. The previous one is kept as %s.", in.GetTitle(), workload.GetTitle(latest))
	}
	return nil
}
