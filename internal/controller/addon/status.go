package addon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

// conditionError is the cause of a component's condition being false.
type conditionError struct{ reason, message string }

func (e conditionError) Error() string { return e.message }

func conditionErrorf(reason, format string, args ...any) error {
	return conditionError{reason, fmt.Sprintf(format, args...)}
}

// wrapWithReason returns a conditionError whose message is the formatted text followed by err, or nil if err is nil.
func wrapWithReason(err error, reason, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return conditionErrorf(reason, "%s: %v", fmt.Sprintf(format, args...), err)
}

func getReason(err error) string {
	conditionErr, _ := errors.AsType[conditionError](err)
	return cmp.Or(conditionErr.reason, v1.ReasonRequestFailed)
}

// isWaitingReason reports whether a condition can become true without any action by the administrator.
func isWaitingReason(reason string) bool {
	return reason == v1.ReasonProgressing || reason == v1.ReasonUninstalling || reason == v1.ReasonInUse
}

func setCondition(operator *v1.KueueOperator, conditionType string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&operator.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: podstatus.TruncateMessage(message), ObservedGeneration: operator.Generation,
	})
}

// setStatus records the results of componentReconciler.reconcile.
func (c *component) setStatus(operator *v1.KueueOperator, rolledOut *release, err error) {
	if rolledOut != nil {
		*c.getVersionField(&operator.Status) = rolledOut.Version
	}
	switch {
	case err != nil:
		setCondition(operator, c.conditionType, metav1.ConditionFalse, getReason(err), c.displayName+": "+err.Error())
	case len(rolledOut.Objects) == 0:
		setCondition(operator, c.conditionType, metav1.ConditionFalse, v1.ReasonNotInstalled, c.displayName+" is not installed")
	default:
		message := fmt.Sprintf("%s %s is running, from the chart %s", c.displayName, rolledOut.Version, rolledOut.Chart)
		setCondition(operator, c.conditionType, metav1.ConditionTrue, v1.ReasonAvailable, message)
	}
	if c.conditionType == v1.ConditionJobSetReady && err == nil {
		section := c.getDesiredSections(operator)[0]
		if section != nil && section.Proxy != "" && !hasContainer(rolledOut.Objects, "name", proxyContainer) {
			const message = "This JobSet has no " + proxyContainer + " sidecar; spec.jobSet.proxy can be removed"
			setCondition(operator, v1.ConditionProxyUnused, metav1.ConditionTrue, v1.ReasonNoSidecar, message)
		} else {
			meta.RemoveStatusCondition(&operator.Status.Conditions, v1.ConditionProxyUnused)
		}
	}
	setReadyCondition(operator)
}

// setReadyCondition derives Ready from the components' conditions. One that needs the administrator's action takes precedence.
func setReadyCondition(operator *v1.KueueOperator) {
	var causes []conditionError
	isFullyObserved := true
	for _, c := range components {
		switch condition := meta.FindStatusCondition(operator.Status.Conditions, c.conditionType); {
		case condition == nil || condition.ObservedGeneration != operator.Generation:
			isFullyObserved = false
			causes = append(causes, conditionError{v1.ReasonProgressing, c.displayName + " has not been reconciled yet"})
		case condition.Reason != v1.ReasonAvailable && condition.Reason != v1.ReasonNotInstalled:
			causes = append(causes, conditionError{condition.Reason, condition.Message})
		}
	}
	if isFullyObserved {
		operator.Status.ObservedGeneration = operator.Generation
	}
	if len(causes) == 0 {
		setCondition(operator, v1.ConditionReady, metav1.ConditionTrue, v1.ReasonAvailable, "")
		return
	}
	cause := causes[max(slices.IndexFunc(causes, func(cause conditionError) bool { return !isWaitingReason(cause.reason) }), 0)]
	setCondition(operator, v1.ConditionReady, metav1.ConditionFalse, cause.reason, cause.message)
}

// setInactiveStatus replaces the status of an ignored KueueOperator with a Ready condition that gives the reason.
func setInactiveStatus(operator, active *v1.KueueOperator) {
	reason, message := v1.ReasonWrongNamespace, "This KueueOperator is ignored; create it in the namespace "+v1.Namespace
	if operator.Namespace == v1.Namespace && active != nil {
		reason, message = v1.ReasonDuplicate, "This KueueOperator is ignored, because only one can be active; edit "+active.Name+" instead"
	}
	setCondition(operator, v1.ConditionReady, metav1.ConditionFalse, reason, message)
	ready := meta.FindStatusCondition(operator.Status.Conditions, v1.ConditionReady)
	operator.Status = v1.KueueOperatorStatus{ObservedGeneration: operator.Generation, Conditions: []metav1.Condition{*ready}}
}
