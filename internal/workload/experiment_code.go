package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codeversion"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

func (a experimentAdapter) GetCodeArchive() *v1.CodeArchive {
	if code := a.Object.GetArchivedCode(); code != nil {
		return code.Archive
	}
	return nil
}

func (experimentAdapter) SetCode(in *Input, code *v1beta1.CodeSpec) error {
	if template, isResolved := in.Template.(*trialtemplate.Template); isResolved && !template.HasPodTemplate() {
		return in.Rejectf(template.Field("kind"),
			"--code needs a pod template, and this %s has none; build the code into its image", in.JobKind.Kind)
	}
	return unstructured.SetNestedMap(in.Object.Object, toFields(code), "spec", "code")
}

// Prepare keeps spec.code if that has an archive. Otherwise it sets it to the code in the working directory, if the trials run there.
func (a experimentAdapter) Prepare(ctx context.Context, c *Client, in *Input, opts SubmitOptions) (err error) {
	unstructured.RemoveNestedField(in.Object.Object, "spec", "code")
	var code *v1beta1.CodeSpec
	if archived := a.Object.GetArchivedCode(); archived != nil {
		code = &v1beta1.CodeSpec{CodeVersion: *archived, Files: a.Object.Spec.Code.Files}
		code.Digest = cmp.Or(code.Digest, codeversion.GetDigestOfNames(archived.Archive.Secrets))
	} else if c.IsLocal && !opts.UsesImages && in.Template != nil {
		code, err = in.DescribeLocalCode(ctx)
	}
	if err != nil || code == nil {
		return err
	}
	if opts.KeepResults {
		code.AcceptedThrough = v1beta1.AcceptAllTrials
	}
	return unstructured.SetNestedMap(in.Object.Object, toFields(code), "spec", "code")
}

// mergeCode gives the stored Experiment the submitted code, and returns whether that changes which trials are ranked.
func (a experimentAdapter) mergeCode(ctx context.Context, c *Client, in *Input, code *v1beta1.CodeSpec, keepResults bool) (bool, error) {
	if code == nil && a.GetCodeArchive() != nil {
		return false, in.Rejectf("", "%s was run before with --code; give that flag again, or another name to search the image's code",
			in.GetTitle())
	}
	if code == nil {
		return false, nil
	}
	e, before := a.Object, a.Object.Spec.Code
	e.Spec.Code = code
	hasSameDigest := before != nil && before.Digest == code.Digest
	hasRunOtherCode := e.Status.CodeDigest != "" && e.Status.CodeDigest != code.Digest
	isSameCode := hasSameDigest && !hasRunOtherCode
	wasAcceptingAll := before != nil && before.AcceptedThrough == v1beta1.AcceptAllTrials
	if isSameCode && wasAcceptingAll == keepResults {
		code.SubmittedAfter, code.AcceptedThrough = before.SubmittedAfter, before.AcceptedThrough
		return false, nil
	}

	trials, err := c.ListTrials(ctx, e)
	if err != nil {
		return false, err
	}
	if len(trials) > 0 {
		code.SubmittedAfter = trials[len(trials)-1].Spec.Index
	}
	// An earlier release recorded no code, and trials that the user has accepted stay accepted until the next edit.
	isKnownCode := hasSameDigest || e.Status.CodeDigest == code.Digest
	switch {
	case keepResults:
		return e.Status.TrialsOutdated > 0 || !isSameCode, nil
	case before == nil && !code.HasArchive(), wasAcceptingAll && isKnownCode:
		code.AcceptedThrough = code.SubmittedAfter
		return hasRunOtherCode, nil // The status must have the new digest before the accepted trials count as having run it.
	case hasSameDigest:
		code.AcceptedThrough = before.AcceptedThrough
	}

	planned := *e
	planned.Status.CodeDigest = code.Digest
	outdated := slices.DeleteFunc(trials, func(trial *v1beta1.Trial) bool { return !trial.Finished() || !planned.IsOutdated(trial) })
	if len(outdated) > 0 {
		in.Printf("%s since %s ran %s. They are kept as Outdated, and the search starts again from their best points.\n"+
			"If the change does not affect the results, add --keep-results to rank them still.",
			describeCodeChange(before, code), in.GetTitle(), formatTrialCount(len(outdated)))
	}
	return true, nil
}

func describeCodeChange(before, after *v1beta1.CodeSpec) string {
	switch {
	case before == nil, after.HasArchive() && len(after.Files) == 0:
		return "The code has changed"
	case before.EnvironmentDigest != after.EnvironmentDigest, len(after.Files) == 0:
		return "An environment variable that the code reads has changed"
	}
	return fmt.Sprintf("%s, or a file that it uses, has changed", sanitize.QuoteIfNeeded(after.Files[0]))
}

// GetResultWarning warns if the code on disk is no longer that of the best trial.
func (a experimentAdapter) GetResultWarning(ctx context.Context, c *Client) string {
	code, status := a.Object.Spec.Code, a.Object.Status
	hasLocalFiles := c.IsLocal && code != nil && len(code.Files) > 0
	if !hasLocalFiles || status.CurrentOptimalTrial.BestTrialName == "" {
		return ""
	}
	version, err := new(codeversion.Reader).Read(ctx, code)
	if err != nil || version.Digest == cmp.Or(status.CodeDigest, code.Digest) {
		return ""
	}
	return describeCodeChange(code, code) + " since this result was measured. Run the search again to rank trials of the current code."
}
