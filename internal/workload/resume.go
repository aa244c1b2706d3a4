package workload

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/manifest"
)

// ErrEnvironmentChanged means that resuming a search would outdate its trials because of the shell that it is resumed from.
var ErrEnvironmentChanged = errors.New("an environment variable that the code reads has another value, " +
	"so the trials so far would no longer be ranked")

// ResumeOptions holds the user's choices for continuing a stored workload.
type ResumeOptions struct {
	SubmitOptions
	// AcceptsEnvironment prevents ErrEnvironmentChanged.
	AcceptsEnvironment bool
	// Edited, if set, is the stored workload with an edit that is stored in the same write.
	Edited client.Object
}

// Resumer is a workload whose spec depends on the directory and the environment that it runs in.
type Resumer interface {
	// PrepareResume edits a copy of the stored object as submitting it again from this process would.
	PrepareResume(ctx context.Context, c *Client, env *Environment, opts ResumeOptions) error
}

// PrepareResume merges the Experiment with itself, which takes in the current version of its code.
func (a experimentAdapter) PrepareResume(ctx context.Context, c *Client, env *Environment, opts ResumeOptions) error {
	desired, storedCode := a.Object.DeepCopy(), a.Object.Spec.Code
	if opts.UsesImages || len(a.Validate(ctx, nil)) > 0 { // The controller reports an invalid spec.
		return nil
	}
	desired.SetGroupVersionKind(v1beta1.ExperimentKind)
	in := &Input{Document: &manifest.Document{File: GetTitle(desired), Object: ToManifest(desired)}, Environment: env}
	if storedCode != nil && storedCode.AcceptedThrough == v1beta1.AcceptAllTrials { // The original command had --keep-results.
		opts.KeepResults = true
	}
	if err := a.ResolveTemplate(ctx, in); err != nil {
		return err
	}
	if err := a.CheckCreate(ctx, c, in); err != nil {
		return err
	}
	if err := a.Prepare(ctx, c, in, opts.SubmitOptions); err != nil {
		return err
	}
	var environmentDigest string
	if code := in.Decode().(*v1beta1.Experiment).Spec.Code; code != nil {
		environmentDigest = code.EnvironmentDigest
	}
	hasNewEnvironment := storedCode != nil && storedCode.EnvironmentDigest != environmentDigest
	if hasNewEnvironment && !opts.AcceptsEnvironment && !opts.KeepResults {
		return ErrEnvironmentChanged
	}
	return a.Merge(ctx, c, in, "", opts.SubmitOptions)
}

// ListCommands returns each argument of each container in a workload's spec, and each batch script.
func ListCommands(object client.Object) []string {
	return findCommandTexts(toFields(object)["spec"], false)
}

func findCommandTexts(node any, isInCommand bool) (texts []string) {
	switch node := node.(type) {
	case string:
		if isInCommand {
			return []string{node}
		}
	case []any:
		for _, item := range node {
			texts = append(texts, findCommandTexts(item, isInCommand)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			texts = append(texts, findCommandTexts(node[key], key == "command" || key == "args" || key == "commandLine")...)
		}
	}
	return texts
}

// IsIdle reports whether a workload has no pod to run, because it is done or because its suspension has taken effect.
func (c *Client) IsIdle(ctx context.Context, object client.Object) (bool, error) {
	status := GetStatus(object)
	if status.IsDone {
		return !status.HasActivePods, nil
	}
	if !status.IsSuspended || status.State != stateSuspended || status.HasActiveTrials {
		return false, nil
	}
	pods, err := c.ListPods(ctx, object)
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !podstatus.IsTerminal(&pod) }), err
}
