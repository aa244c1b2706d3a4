// Package workload describes each kind of object to Regatta's clients. The command line and the dashboard have no code for
// a particular kind: they call its Adapter. To add a kind, write an adapter that embeds Defaults, and register it in registry.go.
package workload

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
)

// Adapter wraps one typed object, as Kueue's GenericJob does. Defaults implements every method, so an adapter for a
// simple job overrides only GetStatus and GetPodLabels. Only Merge modifies the object.
type Adapter interface {
	// GetStatus summarizes the object's status.
	GetStatus() Status
	// Describe returns a report of whole lines. The first starts with the object's title.
	Describe() string
	// GetSuspendPatch returns the patch that suspends or resumes the object.
	GetSuspendPatch(isSuspended bool) client.Patch

	// GetPodLabels returns the labels that select the object's pods, or nil if it has no pods.
	GetPodLabels() client.MatchingLabels
	// FilterPods returns the selected pods that represent the object, in display order. It may modify pods.
	FilterPods(pods []corev1.Pod) []corev1.Pod
	// GetLogSource returns the primary container of one of the object's pods.
	GetLogSource(pod *corev1.Pod) LogSource
	// ListLogSources returns the containers whose logs form the object's log.
	ListLogSources(ctx context.Context, c *Client, isDeleted bool) ([]LogSource, error)

	// Validate checks the object by itself, with no cluster.
	Validate(ctx context.Context, in *Input) problem.List
	// ResolveTemplate sets in.Template and validates it, if the object has a template that needs no cluster to be found.
	ResolveTemplate(ctx context.Context, in *Input) error
	// Render returns the objects that a cluster would run.
	Render(in *Input) ([]*unstructured.Unstructured, error)
	// Prepare completes in from the cluster, before it is compared with a stored object.
	Prepare(ctx context.Context, c *Client, in *Input, opts SubmitOptions) error
	// CheckCreate makes the checks that apply only if in is to be created.
	CheckCreate(ctx context.Context, c *Client, in *Input) error
	// Merge edits a copy of the stored object so that it continues as in, or returns a UsageError if it cannot.
	// changedPart names a part of the manifest whose digest has changed, or is empty.
	Merge(ctx context.Context, c *Client, in *Input, changedPart string, opts SubmitOptions) error

	// NewTracker returns the Tracker that reports the object's progress to printer.
	NewTracker(c *Client, printer *Printer) Tracker
	// ExplainResult returns the details of a finished object's failure that neither Describe nor its streamed log shows.
	ExplainResult(ctx context.Context, c *Client, logs LogReader) (lines []string, err error)
	// Diagnose applies the rules of d that suit the object's state, the most informative first.
	Diagnose(ctx context.Context, c *Client, d Diagnoser)
}

// The optional interfaces of an Adapter.
type (
	// ImageSetter is a workload that takes its image from the command line.
	ImageSetter interface {
		SetImage(in *Input, image string)
	}
	// Template is an auxiliary object that is run if its manifest has no workload.
	Template interface {
		NewWorkload() client.Object
	}
	// ResultChecker is a workload whose result can become obsolete.
	ResultChecker interface {
		// GetResultWarning returns a warning, or "".
		GetResultWarning(ctx context.Context, c *Client) string
	}
)

// Summary is an object's row in a list.
type Summary struct {
	State    string `json:"state"`
	Progress string `json:"progress"`
	Result   string `json:"result"`
	// RedactedResult is the part of Result that cannot quote a program's output.
	RedactedResult string `json:"-"`
}

// Status is the state of an object, in terms that apply to every kind.
type Status struct {
	Summary
	// Message is the latest condition's message, if that has details which the first line of Describe lacks.
	Message string
	// IsDone is true if the object needs no more pods to run.
	IsDone, IsSucceeded bool
	// HasActivePods is true if pods of a done object still run, and so may print more.
	HasActivePods bool
	// HasActiveTrials is true if some of the object's Trials are unfinished.
	HasActiveTrials bool
	// IsSuspended is true if the spec asks for suspension, whether or not that has taken effect.
	IsSuspended bool
	// IsUnobserved is true if Kind.Controller has not written the status yet.
	IsUnobserved bool
	// ContinueHint describes how to continue a done object, or is empty.
	ContinueHint string
	// DeletionBlocker is the reason why a finalizer will not be removed, or is empty.
	DeletionBlocker string
}

// GetStatus returns the status of a typed object.
func GetStatus(object client.Object) Status {
	return applyInterruption(object, Adapt(object).GetStatus())
}

// LogSource is one container of a pod that may no longer exist.
type LogSource struct {
	PodName, Container string
	// Label distinguishes the source's lines from those of other sources. It is empty if there are no others.
	Label string
	// Pod is nil if it has to be looked up.
	Pod *corev1.Pod
	// WasInCrashLoop is true if the pod failed permanently while its container was restarting, so its last run may be truncated.
	WasInCrashLoop bool
	// IsResumed is true if the latest run continues earlier ones, of this pod or of those in EarlierPods.
	IsResumed   bool
	EarlierPods []string
}

// LogOptions selects a part of an object's logs.
type LogOptions struct {
	Follow         bool
	Pod, Container string
	// TailLines is the number of lines of each log, or negative for all.
	TailLines int64
	// Previous selects the run before a container's restart.
	Previous bool
	// OmitLabels leaves out each line's LogSource.Label.
	OmitLabels bool
	// Raw keeps escape codes and bytes that are not text.
	Raw bool
}

// LogReader reads logs for an Adapter. The package inspect/logs implements it.
type LogReader interface {
	// ReadTail returns the last lines of an object's logs, and whether any log exists.
	ReadTail(ctx context.Context, object client.Object, opts LogOptions) (lines []string, isFound bool, err error)
}
