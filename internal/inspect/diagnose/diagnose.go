// Package diagnose explains why an object is stuck or has failed. It holds the rules that apply to every kind: failed pods,
// blocked pods, suspension and a missing operator. The object's workload.Adapter chooses which of them to apply.
package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/inspect/logs"
	"github.com/regatta-ml/regatta/internal/workload"
)

const (
	// maxFindings keeps an answer to one screen.
	maxFindings = 3
	// firstStatusTimeout is how long an object may lack a status before its controller counts as missing.
	firstStatusTimeout = 3 * time.Second
	// maxClockSkew is the allowed difference between this machine's clock and the operator's.
	maxClockSkew = 15 * time.Second
	// reasonNotAttended is the Finding.Reason of interrupted work.
	reasonNotAttended = "NotAttended"
)

// Options holds what Explain cannot read from the cluster.
type Options struct {
	Now time.Time
}

// Explain returns what blocks an object or has made it fail, the most informative first. The result is empty, and not nil,
// if there is nothing. It uses whatever the user may read. A local object must have passed Cluster.MarkInterruption.
func Explain(ctx context.Context, c *inspect.Cluster, object client.Object, opts Options) ([]workload.Finding, error) {
	d := &diagnoser{Cluster: c, findings: []workload.Finding{}}
	d.checkOperator(ctx, object, opts.Now)
	d.checkInterruption(ctx, object)
	workload.Adapt(object).Diagnose(ctx, &c.Client, d)
	return d.findings, d.err
}

// diagnoser implements workload.Diagnoser, which documents its exported methods.
type diagnoser struct {
	logs.Reader
	findings []workload.Finding
	err      error
}

func (d *diagnoser) Add(finding workload.Finding) {
	isDuplicate := slices.ContainsFunc(d.findings, func(other workload.Finding) bool { return other.Reason == finding.Reason })
	if len(d.findings) < maxFindings && !isDuplicate {
		d.findings = append(d.findings, finding)
	}
}

func (d *diagnoser) RecordError(err error) {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
		d.err = cmp.Or(d.err, err)
	}
}

// checkInterruption reports an object whose pods no command runs.
func (d *diagnoser) checkInterruption(ctx context.Context, object client.Object) {
	interruption, isInterrupted := workload.GetInterruption(object)
	if !isInterrupted {
		return
	}
	if workload.GetStatus(object).IsSuspended && interruption.Failure == "" {
		d.ReportSuspended(ctx, object)
		return
	}
	finding := workload.Finding{
		Reason: reasonNotAttended, Cause: object.GetName() + " is interrupted: no command or background process is running it.",
		Fix: "Run `regatta resume " + interruption.Workload + "` to continue it, with --detach to do so in the background.",
	}
	if interruption.Failure != "" {
		finding.Cause += "\nThe last one ended with this error: " + interruption.Failure
		finding.Fix = "Fix the cause above, if it persists. " + finding.Fix
	}
	d.Add(finding)
}

// checkOperator looks for signs that no controller reconciles an object. The Lease is the surest, but few users may read it.
func (d *diagnoser) checkOperator(ctx context.Context, object client.Object, now time.Time) {
	controller, status := workload.GetKind(object).Controller, workload.GetStatus(object)
	if controller == "" || status.IsDone || d.IsLocal {
		return
	}
	var leases coordinationv1.LeaseList
	d.RecordError(d.List(ctx, &leases, client.MatchingFields{"metadata.name": controller}))
	isLeaseHeld := slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
		timeout := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + maxClockSkew
		return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < timeout
	})
	finding := workload.Finding{Reason: "NoOperator"}
	switch age := now.Sub(object.GetCreationTimestamp().Time); {
	case len(leases.Items) > 0 && !isLeaseHeld:
		finding.Cause = "No operator is running: nothing holds the Lease " + controller + "."
		finding.Fix = fmt.Sprintf("Work continues once it runs again. kubectl -n %s describe deployment %s says why it is down.",
			leases.Items[0].Namespace, controller)
	case !status.IsUnobserved || age < firstStatusTimeout:
		return
	case isLeaseHeld:
		finding.Cause = "The operator is running, but has not reconciled it in " + duration.HumanDuration(age) + "."
		finding.Fix = "It may be confined to other namespaces, or not serve this kind; regatta install sets both."
	default:
		finding.Cause = "No operator seems to be running: nothing has reconciled it in " + duration.HumanDuration(age) + "."
		finding.Fix = "Have an administrator run regatta install, which also reports what prevents the installation."
	}
	d.Add(finding)
}
