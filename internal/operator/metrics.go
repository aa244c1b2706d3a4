package operator

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const jobPrefix, experimentPrefix, trialPrefix = "training_operator_jobs_", "katib_experiment_", "katib_trial_"

// objectCountCollector exports the Prometheus metrics of Katib and the Training Operator. It counts watch events, so that
// each transition of an object counts once however often the object is reconciled.
type objectCountCollector struct {
	// counters is indexed by a prefix and a transition, and gauges by a prefix.
	counters map[string]*prometheus.CounterVec
	gauges   map[string]*prometheus.GaugeVec
}

func newObjectCountCollector() *objectCountCollector {
	c := &objectCountCollector{map[string]*prometheus.CounterVec{}, map[string]*prometheus.GaugeVec{}}
	addCounters := func(prefix, noun, transitions string, labels ...string) {
		for transition := range strings.FieldsSeq(transitions) {
			options := prometheus.CounterOpts{Name: prefix + transition + "_total", Help: noun + " with the transition " + transition + "."}
			c.counters[prefix+transition] = prometheus.NewCounterVec(options, labels)
		}
	}
	addCounters(jobPrefix, "Training jobs", "created deleted successful failed restarted", "job_namespace", "framework")
	addCounters(experimentPrefix, "Experiments", "created deleted succeeded failed", "namespace")
	addCounters(trialPrefix, "Trials", "created deleted succeeded failed metrics_unavailable", "namespace")
	for prefix, name := range map[string]string{experimentPrefix: "katib_experiments_current", trialPrefix: "katib_trials_current"} {
		options := prometheus.GaugeOpts{Name: name, Help: "Existing objects by their last condition."}
		c.gauges[prefix] = prometheus.NewGaugeVec(options, []string{"namespace", "status"})
	}
	return c
}

func (c *objectCountCollector) Describe(out chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, out)
}

func (c *objectCountCollector) Collect(out chan<- prometheus.Metric) {
	for _, counter := range c.counters {
		counter.Collect(out)
	}
	for _, gauge := range c.gauges {
		gauge.Collect(out)
	}
}

// objectSummary holds the fields of an object that the metrics depend on.
type objectSummary struct {
	prefix           string
	labelValues      []string
	lastCondition    condition.Type
	transitionCounts map[string]int32
}

func summarizeObject(object any) objectSummary {
	countIf := func(isTrue bool) int32 {
		if isTrue {
			return 1
		}
		return 0
	}
	switch o := object.(type) {
	case toolscache.DeletedFinalStateUnknown:
		return summarizeObject(o.Obj)
	case *v1beta1.Experiment:
		return objectSummary{experimentPrefix, []string{o.Namespace}, condition.Last(o.Status.Conditions).Type, map[string]int32{
			"created": 1, "succeeded": countIf(condition.IsTrue(o.Status.Conditions, v1beta1.ConditionSucceeded)),
			"failed": countIf(condition.IsTrue(o.Status.Conditions, v1beta1.ConditionFailed)),
		}}
	case *v1beta1.Trial:
		state := o.State()
		return objectSummary{trialPrefix, []string{o.Namespace}, condition.Last(o.Status.Conditions).Type, map[string]int32{
			"created": 1, "succeeded": countIf(state == v1beta1.ConditionSucceeded), "failed": countIf(state == v1beta1.ConditionFailed),
			"metrics_unavailable": countIf(state == v1beta1.ConditionMetricsUnavailable),
		}}
	case v1.Job:
		status, framework := o.Parts().Status, strings.ToLower(strings.TrimSuffix(o.Parts().Kind, "Job"))
		if o.Parts().Kind == v1.TFJobKind {
			framework = "tensorflow"
		}
		return objectSummary{jobPrefix, []string{o.GetNamespace(), framework}, "", map[string]int32{
			"created": 1, "successful": countIf(status.Is(v1.JobSucceeded)), "failed": countIf(status.Is(v1.JobFailed)), "restarted": status.Retries,
		}}
	}
	return objectSummary{}
}

func (c *objectCountCollector) countTransitions(previous, current objectSummary) {
	for transition, count := range current.transitionCounts {
		if increase := count - previous.transitionCounts[transition]; increase > 0 {
			c.counters[current.prefix+transition].WithLabelValues(current.labelValues...).Add(float64(increase))
		}
	}
}

func (c *objectCountCollector) addToGauge(summary objectSummary, delta float64) {
	if summary.lastCondition != "" {
		c.gauges[summary.prefix].WithLabelValues(summary.labelValues[0], string(summary.lastCondition)).Add(delta)
	}
}

func (c *objectCountCollector) OnAdd(object any, isInInitialList bool) {
	current := summarizeObject(object)
	c.addToGauge(current, 1)
	if !isInInitialList {
		c.countTransitions(objectSummary{}, current)
	}
}

func (c *objectCountCollector) OnUpdate(old, object any) {
	previous, current := summarizeObject(old), summarizeObject(object)
	c.addToGauge(previous, -1)
	c.addToGauge(current, 1)
	c.countTransitions(previous, current)
}

func (c *objectCountCollector) OnDelete(object any) {
	last := summarizeObject(object)
	c.addToGauge(last, -1)
	c.counters[last.prefix+"deleted"].WithLabelValues(last.labelValues...).Inc()
}

// watchKind counts the objects of a kind while this replica is the leader, so that a sum over replicas is correct.
func (c *objectCountCollector) watchKind(mgr manager.Manager, emptyObject client.Object) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer, err := mgr.GetCache().GetInformer(ctx, emptyObject)
		if err == nil {
			_, err = informer.AddEventHandler(c)
		}
		return err
	}))
}
