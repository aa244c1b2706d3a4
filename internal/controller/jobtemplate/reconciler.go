// Package jobtemplate is the JobTemplate controller. It validates each template, and syncs those with a provider to Alibaba Cloud E-HPC.
package jobtemplate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/hpc/ehpcclient"
	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
	"github.com/regatta-ml/regatta/internal/hpc/tfstate"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
)

// Config holds the administrator's settings for the sync.
type Config struct {
	// Enabled lets the controller read Secrets and call E-HPC.
	Enabled bool
	// Endpoints allows endpoints and backends other than Alibaba's public endpoints.
	Endpoints safehttp.Allowlist
	// ResyncInterval is the period of drift detection. The retry delay doubles from InitialRetryDelay up to it.
	ResyncInterval, InitialRetryDelay time.Duration
	// ConsistencyTimeout is how long a write may take to appear in E-HPC's list of templates.
	ConsistencyTimeout time.Duration
}

// NewDefaultConfig returns the durations that suit the real service.
func NewDefaultConfig() Config {
	return Config{ResyncInterval: 5 * time.Minute, InitialRetryDelay: time.Second, ConsistencyTimeout: time.Minute}
}

// Validate returns an error for a malformed endpoint.
func (c Config) Validate() error { return c.Endpoints.Validate() }

var (
	errDisabled = reconcileerror.InvalidSpecError{
		Message: "syncing to E-HPC is off; remove providerRef, or enable it with regatta install --ehpc",
	}
	errNoSecret = errors.New("not found")
)

type reconciler struct {
	client    client.Client
	apiReader client.Reader
	recorder  events.EventRecorder
	config    Config
	clock     clock.PassiveClock
}

// syncContext is the state of one reconcile.
type syncContext struct {
	*reconciler
	template *ehpc.JobTemplate      // The API server has this version.
	status   ehpc.JobTemplateStatus // updateStatus writes it.

	remote  *ehpcclient.Client
	backend *tfstate.Backend     // It is nil if the state is in spec.state.
	state   *ehpcclient.Template // It is what E-HPC held after the last sync, or nil.
	// mustWriteBackend is true if the backend lacks the state, or a failed reconcile may have left it locked.
	mustWriteBackend bool
}

// Setup adds the JobTemplate controller to a manager.
func Setup(mgr manager.Manager, config Config, clock clock.PassiveClock) error {
	r := &reconciler{mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder("jobtemplate-controller"), config, clock}
	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](config.InitialRetryDelay, config.ResyncInterval)
	return builder.ControllerManagedBy(mgr).For(&ehpc.JobTemplate{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: rateLimiter}).Complete(r)
}

// Reconcile bypasses the cache, because a stale copy could lack status.creating and so cause a duplicate in E-HPC.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
	template := &ehpc.JobTemplate{}
	if err := r.apiReader.Get(ctx, req.NamespacedName, template); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	s := &syncContext{reconciler: r, template: template, status: *template.Status.DeepCopy()}
	s.mustWriteBackend = s.status.Phase != ehpc.PhaseCurrent
	if template.DeletionTimestamp == nil {
		err = s.reconcileNormal(ctx)
	} else if err = s.reconcileDelete(ctx); err == nil {
		return result, nil
	}

	s.setPhase(err)
	if err := s.updateStatus(ctx); client.IgnoreNotFound(err) != nil {
		return result, err
	}
	if reconcileerror.IsInvalidSpec(err) { // Only an edit of the JobTemplate can resolve it.
		return result, nil
	} else if err == nil && template.IsSynced() {
		result.RequeueAfter = wait.Jitter(r.config.ResyncInterval, 0.2)
	}
	return result, err
}

// setPhase derives the phase and the single condition from the result of a reconcile.
func (s *syncContext) setPhase(err error) {
	if err == nil {
		s.status.Phase, s.status.Conditions, s.status.ObservedGeneration = ehpc.PhaseCurrent, nil, s.template.Generation
		return
	}
	requestErr, _ := errors.AsType[safehttp.Error](err)
	isAPIServerError := errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsForbidden(err)
	if unclearedErr, ok := errors.AsType[unclearedFieldError](err); ok {
		s.setCondition(ehpc.PhaseInProgress, ehpc.ConditionReconciling, unclearedErr.getReason(), err.Error())
	} else if requestErr.IsTransient || isAPIServerError {
		s.setCondition(ehpc.PhaseInProgress, ehpc.ConditionReconciling, ehpc.ConditionReconciling, err.Error())
	} else {
		s.setCondition(ehpc.PhaseFailed, ehpc.ConditionStalled, ehpc.ConditionStalled, err.Error())
	}
	if s.template.DeletionTimestamp != nil {
		s.status.Phase = ehpc.PhaseTerminating
	}
}

// setCondition restarts LastTransitionTime whenever the reason changes, because replaceIfUncleared uses it as a timer.
func (s *syncContext) setCondition(phase ehpc.Phase, conditionType, reason, message string) {
	s.status.Phase = phase
	s.status.Conditions = slices.DeleteFunc(s.status.Conditions, func(c metav1.Condition) bool { return c.Reason != reason })
	meta.SetStatusCondition(&s.status.Conditions, metav1.Condition{
		Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: podstatus.TruncateMessage(message),
		ObservedGeneration: s.template.Generation, LastTransitionTime: metav1.NewTime(s.clock.Now()),
	})
}

func (s *syncContext) reconcileNormal(ctx context.Context) error {
	if err := s.template.ValidateCreate(); err != nil {
		return reconcileerror.InvalidSpecError{Message: err.Error()}
	}
	if !s.template.IsSynced() { // A template in E-HPC stays there, and is synced again if providerRef returns.
		if err := s.updateFinalizer(ctx, controllerutil.RemoveFinalizer); err != nil {
			return err
		} else if _, problems := batch.Parse(s.template.Spec.Resource); len(problems) > 0 {
			return reconcileerror.InvalidSpecError{Message: "the template cannot run: " + problems.String()}
		}
		return nil
	}
	if err := s.connect(ctx); err != nil {
		return err
	} else if err := s.updateFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	return s.syncRemote(ctx)
}

// reconcileDelete removes the finalizer once the template in E-HPC is deleted, or if there is no way left to delete it.
func (s *syncContext) reconcileDelete(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(s.template, ehpc.Finalizer) {
		return nil
	} else if err := s.template.ValidateDelete(); err != nil { // This happens only on a cluster that lacks the admission policy.
		return reconcileerror.InvalidSpecError{Message: err.Error()}
	}
	err := s.connect(ctx)
	if err == nil {
		err = s.deleteRemote(ctx)
	}
	if errors.Is(err, errNoSecret) || errors.Is(err, errDisabled) {
		s.recorder.Eventf(s.template, nil, corev1.EventTypeWarning, "Orphaned", "Delete", "Template %s is left in E-HPC: %v", s.status.ID, err)
	} else if err != nil {
		return err
	}
	return client.IgnoreNotFound(s.updateFinalizer(ctx, controllerutil.RemoveFinalizer))
}

// connect creates the clients from the template's Secrets, and reads the state.
func (s *syncContext) connect(ctx context.Context) error {
	template := s.template
	if !s.config.Enabled || !template.IsSynced() {
		return errDisabled
	}
	s.state = template.Spec.State
	err := s.useSecret(ctx, template.Spec.ProviderRef.Name, func(data map[string][]byte) (err error) {
		s.remote, err = ehpcclient.New(ctx, data, s.config.Endpoints)
		return err
	})
	if err != nil || template.Spec.BackendRef == nil {
		return err
	}
	resourceName := "regatta_" + template.Namespace + "_" + strings.ReplaceAll(template.Name, ".", "_")
	err = s.useSecret(ctx, template.Spec.BackendRef.Name, func(data map[string][]byte) (err error) {
		s.backend, err = tfstate.NewBackend(data, resourceName, s.config.Endpoints)
		return err
	})
	isSecretUnusable := err != nil && !errors.As(err, new(*apierrors.StatusError))
	if isSecretUnusable && template.DeletionTimestamp != nil { // The state cannot be removed, but the template in E-HPC can.
		return nil
	} else if err != nil {
		return err
	}
	file, err := s.backend.Read(ctx)
	s.state, s.mustWriteBackend = cmp.Or(file.Template, s.state), s.mustWriteBackend || file.Template == nil
	return err
}

func (s *syncContext) useSecret(ctx context.Context, name string, use func(data map[string][]byte) error) error {
	var secret corev1.Secret
	err := s.apiReader.Get(ctx, client.ObjectKey{Namespace: s.template.Namespace, Name: cmp.Or(name, "-")}, &secret)
	if apierrors.IsNotFound(err) {
		err = errNoSecret
	} else if err == nil {
		err = use(secret.Data)
	}
	if err != nil {
		return fmt.Errorf("secret %q: %w", name, err)
	}
	return nil
}

func (s *syncContext) updateFinalizer(ctx context.Context, update func(client.Object, string) bool) error {
	edited := s.template.DeepCopy()
	update(edited, ehpc.Finalizer)
	return s.patchTemplate(ctx, edited)
}

// patchTemplate stores an edit of the metadata or the spec, and fails if the JobTemplate has changed since it was read.
func (s *syncContext) patchTemplate(ctx context.Context, edited *ehpc.JobTemplate) error {
	if equality.Semantic.DeepEqual(edited, s.template) {
		return nil
	}
	err := s.client.Patch(ctx, edited, client.MergeFromWithOptions(s.template, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		s.template = edited
	}
	return err
}

// updateStatus needs no Writer that outlives it, since the controller neither throttles nor reads from a cache.
func (s *syncContext) updateStatus(ctx context.Context) error {
	result, err := new(statuswriter.Writer).Write(ctx, s.client.Status(), statuswriter.Update[*ehpc.JobTemplate, ehpc.JobTemplateStatus]{
		Object: s.template, GetStatus: func(t *ehpc.JobTemplate) *ehpc.JobTemplateStatus { return &t.Status }, Status: *s.status.DeepCopy(),
	}, s.clock.Now())
	s.template = result.Object
	return err
}
