// Package store reads and writes TrialCurves. The Trial controller saves what it has parsed from logs, and the receiver
// appends what trials push. Each of them leaves the other's field of the object unchanged.
package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

const (
	// MaxDataBytes keeps a TrialCurves or a TrialPage, whose data grows by a third in JSON, under 1 MB.
	MaxDataBytes = 600 << 10
	// maxHistoryBytes is the part of that which the histories can take. They hold most values a second time.
	maxHistoryBytes = MaxDataBytes / 2
	// MaxWriteInterval is the largest result of GetWriteInterval.
	MaxWriteInterval = 10 * time.Second
	// OpenSourceTimeout is how long a pushed source may stay open after its pod has ended. By then its receiver has crashed.
	OpenSourceTimeout = 20 * time.Second
)

// CurvesKind is the kind that a Store handles.
var CurvesKind = regatta.SchemeGroupVersion.WithKind("TrialCurves")

// GetWriteInterval returns how often the metrics of a running trial of some age are written.
func GetWriteInterval(age time.Duration) time.Duration {
	return min(max(age/10, time.Second), MaxWriteInterval)
}

// Store accesses TrialCurves, which are too large to cache.
type Store struct {
	Writer    client.Writer
	APIReader client.Reader
}

func newCurves(trial *v1beta1.Trial) *regatta.TrialCurves {
	curves := &regatta.TrialCurves{
		Name: trial.Name, Namespace: trial.Namespace, Labels: labels.Merge(trial.Labels, nil),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(trial, v1beta1.TrialKind)},
	}
	curves.SetGroupVersionKind(CurvesKind)
	return curves
}

// GetCurves returns trial's curves. If it has none, they are empty and can replace those of an earlier Trial of its name.
func (s Store) GetCurves(ctx context.Context, trial *v1beta1.Trial) (*regatta.TrialCurves, error) {
	stored := &regatta.TrialCurves{}
	err := s.APIReader.Get(ctx, client.ObjectKeyFromObject(trial), stored)
	if metav1.IsControlledBy(stored, trial) {
		return stored, err
	}
	empty := newCurves(trial)
	empty.ResourceVersion = stored.ResourceVersion
	return empty, client.IgnoreNotFound(err)
}

// Log is the parsed output of one run of a container. ContainerID is empty if it is not that run's alone.
type Log struct {
	*parse.Log
	Pod, ContainerID string
	// IsResumed is set if the curves continue those of an earlier run.
	IsResumed bool
}

func (l Log) encode(byteBudget int) (regatta.Source, error) {
	source, err := l.Checkpoint(byteBudget)
	source.Pod, source.ContainerID = l.Pod, l.ContainerID
	return source, err
}

// SaveLogs replaces the curves that were parsed from trial's logs. It omits what exceeds MaxDataBytes.
func (s Store) SaveLogs(ctx context.Context, trial *v1beta1.Trial, logs []Log, histories ...History) error {
	curves := newCurves(trial)
	encoded, unusedBytes, err := encodeHistories(histories, maxHistoryBytes)
	if err != nil {
		return err
	}
	curves.Histories = encoded
	for _, log := range logs {
		freeBytes := MaxDataBytes - maxHistoryBytes + unusedBytes - countBytes(curves.Sources...)
		if freeBytes <= 0 {
			break
		}
		source, err := log.encode(freeBytes)
		if err != nil {
			return err
		}
		curves.Sources = append(curves.Sources, source)
	}
	if err := Apply(ctx, s.Writer, curves); err != nil {
		return fmt.Errorf("storing the curves: %v", err) //nolint:errorlint // A wrapped NotFound or Conflict would not be retried with backoff.
	}
	return nil
}

// Push is a change to the pushed source of one pod.
type Push struct {
	// Source is added unless the curves have one with its PodUID. Samples copied from Katib have no PodUID.
	Source regatta.Source
	// IsSuperseded selects the sources to delete first.
	IsSuperseded func(regatta.Source) bool
	// GetSamples returns the samples to append to the stored source, which it may edit. It is called again after a conflict.
	GetSamples func(*regatta.Source) ([]parse.Sample, error)
}

// AppendPushed applies push to trial's curves with optimistic locking.
func (s Store) AppendPushed(ctx context.Context, trial *v1beta1.Trial, push Push) error {
	isFromPod, maxBytes := push.Source.PodUID != "", MaxDataBytes
	if isFromPod && !collector.Resolve(&trial.Spec.MetricsCollector).IsPushed() {
		maxBytes /= 8 // The trial's logs may use all of MaxDataBytes.
	}
	backoff := retry.DefaultRetry
	backoff.Steps, backoff.Jitter = 20, 5 // Every replica of a job may push at once.
	return retry.OnError(backoff, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, func() error {
		curves, err := s.GetCurves(ctx, trial)
		if err != nil {
			return err
		}
		curves.Pushed = slices.DeleteFunc(curves.Pushed, push.IsSuperseded)
		i := slices.IndexFunc(curves.Pushed, func(source regatta.Source) bool { return source.PodUID == push.Source.PodUID })
		if i < 0 {
			i, curves.Pushed = len(curves.Pushed), append(curves.Pushed, push.Source)
		}
		source := &curves.Pushed[i]
		samples, err := push.GetSamples(source)
		if err != nil {
			return err
		}
		freeBytes := maxBytes + countBytes(*source) - countBytes(curves.Pushed...)
		source.Curves, err = parse.AppendSamples(*source, trial.Spec.Objective.MetricNames(), samples, freeBytes)
		if err != nil {
			return err
		}
		if isFromPod { // The Trial controller watches only the curves that have this label.
			metav1.SetMetaDataLabel(&curves.ObjectMeta, v1beta1.LabelTrial, trial.Name)
		}
		if curves.ResourceVersion == "" {
			return s.Writer.Create(ctx, curves)
		}
		return s.Writer.Update(ctx, curves)
	})
}

func countBytes(sources ...regatta.Source) (count int) {
	for _, source := range sources {
		count += len(source.ParserState)
		for _, curve := range slices.Concat(source.Curves, source.OtherCurves) {
			count += curve.CountBytes()
		}
	}
	return count
}

// Apply creates or replaces, by server-side apply, the fields that are set in a TrialCurves or a TrialPage.
func Apply(ctx context.Context, c client.Writer, object client.Object) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.Patch(ctx, object, client.RawPatch(types.ApplyPatchType, data), client.FieldOwner("regatta"), client.ForceOwnership)
}

// KatibDB is Katib's own DB manager, which has the metrics of the Trials that Katib created.
type KatibDB struct {
	Client *dbmanager.Client
	// Until is when Katib created the last of them.
	Until time.Time
}

// GetSamples returns the metrics of trial. The database has no namespaces, and anyone can make a Trial
// look like Katib's, so a Trial that was created after Until has none.
func (db *KatibDB) GetSamples(ctx context.Context, trial *v1beta1.Trial) ([]parse.Sample, error) {
	if trial.CreationTimestamp.After(db.Until) {
		return nil, nil
	}
	return db.Client.GetSamples(ctx, trial.Name)
}
