package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// hasSchedule reports whether an Experiment's algorithm fixes its trials from the space that it started with.
func hasSchedule(e *v1beta1.Experiment) bool {
	return slices.Contains([]string{"hyperband", "pbt"}, getDefaultedSpec(e).Algorithm.AlgorithmName)
}

func haveSameParameters(a, b *v1beta1.Experiment) bool {
	return equality.Semantic.DeepEqual(getDefaultedSpec(a).Parameters, getDefaultedSpec(b).Parameters)
}

func haveSamePoints(a, b *v1beta1.Experiment) bool {
	return equality.Semantic.DeepEqual(a.Spec.WarmStart.GetPoints(), b.Spec.WarmStart.GetPoints())
}

// copySpace gives e the parameters and the points of desired, and a template that passes them. It modifies desired likewise,
// so that any remaining difference between the two is one that cannot be edited.
func copySpace(e, desired *v1beta1.Experiment) error {
	stored := e.DeepCopy()
	if len(e.Spec.Parameters) == 0 || len(desired.Spec.Parameters) == 0 || e.Spec.TrialTemplate == nil {
		return nil
	}
	inferred, err := trialtemplate.AlignSpaces(e, desired)
	if err != nil {
		return err
	}
	if haveSameParameters(stored, e) { // The stored form has the server's defaults.
		e.Spec.Parameters = stored.Spec.Parameters
	}
	if !haveSamePoints(e, desired) {
		e.Spec.WarmStart = nil
		warmStart := v1beta1.WarmStart{Points: desired.Spec.WarmStart.GetPoints()}
		if stored.Spec.WarmStart != nil {
			warmStart.Experiments = stored.Spec.WarmStart.Experiments
		}
		if len(warmStart.Points)+len(warmStart.Experiments) > 0 {
			e.Spec.WarmStart = &warmStart
		}
	}
	e.Spec.EarlierValues = selectEarlierValues(stored, desired, inferred)
	return nil
}

// selectEarlierValues takes each parameter's earlier value from desired, stored, inferred or the start point, in that order.
func selectEarlierValues(stored, desired *v1beta1.Experiment, inferred []v1beta1.EarlierValue) (selected []v1beta1.EarlierValue) {
	for _, parameter := range desired.Spec.Parameters {
		var candidates []v1beta1.EarlierValue
		switch before := findParameter(stored, parameter.Name); {
		case before == nil:
			candidates = slices.Clip(inferred)
			for _, assignment := range desired.Spec.WarmStart.GetStartPoint() {
				candidates = append(candidates, v1beta1.EarlierValue{Name: assignment.Name, Value: assignment.Value, IsAssumed: true})
			}
		case equality.Semantic.DeepEqual(before.When, parameter.When): // Otherwise later trials may lack the parameter too.
			candidates = stored.Spec.EarlierValues
		}
		candidates = slices.Concat(desired.Spec.EarlierValues, candidates)
		if index := slices.IndexFunc(candidates, func(v v1beta1.EarlierValue) bool { return v.Name == parameter.Name }); index >= 0 {
			selected = append(selected, candidates[index])
		}
	}
	return selected
}

func findParameter(e *v1beta1.Experiment, name string) *v1beta1.ParameterSpec {
	if index := slices.IndexFunc(e.Spec.Parameters, func(p v1beta1.ParameterSpec) bool { return p.Name == name }); index >= 0 {
		return &e.Spec.Parameters[index]
	}
	return nil
}

// describeSpaceChanges returns a phrase for each difference in the parameters and the points to try.
func describeSpaceChanges(stored, edited *v1beta1.Experiment) (changes []string) {
	for _, parameter := range edited.Spec.Parameters {
		before, text := findParameter(stored, parameter.Name), sanitize.AbbreviateValue(FormatParameter(parameter))
		switch {
		case before == nil:
			changes = append(changes, fmt.Sprintf("%s (new; %s)", text, describeEarlierValue(edited, parameter.Name)))
		case FormatParameter(*before) != FormatParameter(parameter):
			changes = append(changes, fmt.Sprintf("%s (was %s)", text, sanitize.AbbreviateValue(formatParameterValues(*before))))
		}
	}
	if start := edited.Spec.WarmStart.GetStartPoint(); start != nil && !haveSamePoints(stored, edited) {
		changes = append(changes, "the start point "+formatAssignments(start))
	}
	return changes
}

func describeEarlierValue(e *v1beta1.Experiment, name string) string {
	index := slices.IndexFunc(e.Spec.EarlierValues, func(v v1beta1.EarlierValue) bool { return v.Name == name })
	switch {
	case index < 0:
		return "its value in earlier trials is unknown"
	case e.Spec.EarlierValues[index].IsAssumed:
		return "earlier trials are assumed to have run with " + sanitize.QuoteIfNeeded(e.Spec.EarlierValues[index].Value)
	default:
		return "earlier trials ran with " + sanitize.QuoteIfNeeded(e.Spec.EarlierValues[index].Value)
	}
}

// reportSpaceEdit prints what has changed since stored, how many trials carry over, and what the search needs to continue.
func (a experimentAdapter) reportSpaceEdit(
	ctx context.Context, c *Client, in *Input, stored *v1beta1.Experiment, opts SubmitOptions,
) error {
	changes := describeSpaceChanges(stored, a.Object)
	if len(changes) == 0 {
		return nil
	}
	trials, err := c.ListTrials(ctx, a.Object)
	if err != nil {
		return err
	}
	planned := *a.Object
	if code := planned.Spec.Code; code != nil {
		planned.Status.CodeDigest = code.Digest
	}
	if stored.Finished() && len(trials) > 0 {
		planned.Status.RestartedAfter = trials[len(trials)-1].Spec.Index
	}
	var carriedCount, outsideCount int
	var unfinishedOutside []string
	spentCount := countSpentDeletions(&planned)
	space, _ := planned.Spec.Space() // Merge has validated the spec.
	for _, trial := range trials {
		_, isInside := space.Resolve(v1beta1.Params(trial.Spec.ParameterAssignments))
		if !trial.Finished() && !isInside {
			unfinishedOutside = append(unfinishedOutside, trial.Name)
		}
		if trial.Finished() && planned.UsesBudget(trial) {
			spentCount++
		}
		if trial.Finished() && !planned.IsOutdated(trial) && !planned.IsCancelled(trial) {
			carriedCount++
			if !isInside {
				outsideCount++
			}
		}
	}
	in.Printf("%s continues with %s; %s.", in.GetTitle(), strings.Join(changes, ", "), describeCarriedTrials(carriedCount, outsideCount))
	if len(unfinishedOutside) > 0 {
		in.Printf("Unfinished trials outside the new ranges run to their end, unless you stop them: regatta kill %s",
			strings.Join(unfinishedOutside, " "))
	}
	if budget := planned.Spec.MaxTrialCount; budget != nil && spentCount >= *budget {
		in.Printf("Its budget of %s is spent, so no new trial runs; %s continues it.",
			formatTrialCount(int(*budget)), formatBudgetSetting(getRaisedBudget(spentCount), opts.IsFromFlags))
	}
	return nil
}

func countSpentDeletions(e *v1beta1.Experiment) (count int32) {
	for _, deleted := range e.Spec.DeletedTrials {
		if !deleted.IsUncounted {
			count++
		}
	}
	return count
}

func describeCarriedTrials(count, outsideCount int) string {
	text := formatTrialCount(count) + " carry over"
	if count == 1 {
		text = "1 trial carries over"
	}
	if outsideCount > 0 {
		text += fmt.Sprintf(", %d of them outside the new ranges", outsideCount)
	}
	return text
}

// getRaisedBudget returns a budget that leaves room to explore an edited space.
func getRaisedBudget(spentCount int32) int32 {
	const minAddedCount = 10
	return spentCount + max(spentCount/2, minAddedCount)
}

func formatBudgetSetting(budget int32, isFromFlags bool) string {
	if isFromFlags {
		return fmt.Sprint("--trials ", budget)
	}
	return fmt.Sprint("maxTrialCount: ", budget)
}
