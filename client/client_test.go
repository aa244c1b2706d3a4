package client

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	ac "github.com/regatta-ml/regatta/client/applyconfiguration/kubeflow/v1beta1"
)

// The list is that of Katib's own apply configurations for an Experiment, with the types' packages and suffixes left out.
func TestEveryConstructorAndMethodOfKatibsIsThere(t *testing.T) {
	noise := regexp.MustCompile(`[a-z0-9]+\.|ApplyConfiguration`)
	for built, methods := range map[any][]string{
		ac.ConfigMapSource(): {
			"WithConfigMapName(string)", "WithConfigMapNamespace(string)", "WithTemplatePath(string)",
		},
		ac.Experiment("e", "n"): {
			"WithAPIVersion(string)", "WithAnnotations(map[string]string)", "WithCreationTimestamp(Time)",
			"WithDeletionGracePeriodSeconds(int64)", "WithDeletionTimestamp(Time)", "WithFinalizers(...string)", "WithGenerateName(string)",
			"WithGeneration(int64)", "WithKind(string)", "WithLabels(map[string]string)", "WithName(string)", "WithNamespace(string)",
			"WithOwnerReferences(...*OwnerReference)", "WithResourceVersion(string)", "WithSpec(*ExperimentSpec)",
			"WithStatus(*ExperimentStatus)", "WithUID(UID)",
		},
		ac.ExperimentCondition(): {
			"WithLastTransitionTime(Time)", "WithLastUpdateTime(Time)", "WithMessage(string)", "WithReason(string)",
			"WithStatus(ConditionStatus)", "WithType(ExperimentConditionType)",
		},
		ac.ExperimentSpec(): {
			"WithAlgorithm(*AlgorithmSpec)", "WithEarlyStopping(*EarlyStoppingSpec)", "WithMaxFailedTrialCount(int32)",
			"WithMaxTrialCount(int32)", "WithMetricsCollectorSpec(*MetricsCollectorSpec)", "WithNasConfig(*NasConfig)",
			"WithObjective(*ObjectiveSpec)", "WithParallelTrialCount(int32)", "WithParameters(...*ParameterSpec)",
			"WithResumePolicy(ResumePolicyType)", "WithTrialTemplate(*TrialTemplate)",
		},
		ac.ExperimentStatus(): {
			"WithCompletionTime(Time)", "WithConditions(...*ExperimentCondition)", "WithCurrentOptimalTrial(*OptimalTrial)",
			"WithEarlyStoppedTrialList(...string)", "WithFailedTrialList(...string)", "WithKilledTrialList(...string)",
			"WithLastReconcileTime(Time)", "WithMetricsUnavailableTrialList(...string)", "WithPendingTrialList(...string)",
			"WithRunningTrialList(...string)", "WithStartTime(Time)", "WithSucceededTrialList(...string)",
			"WithTrialMetricsUnavailable(int32)", "WithTrials(int32)", "WithTrialsEarlyStopped(int32)", "WithTrialsFailed(int32)",
			"WithTrialsKilled(int32)", "WithTrialsPending(int32)", "WithTrialsRunning(int32)", "WithTrialsSucceeded(int32)",
		},
		ac.FeasibleSpace(): {
			"WithList(...string)", "WithMax(string)", "WithMin(string)", "WithStep(string)",
		},
		ac.GraphConfig(): {
			"WithInputSizes(...int32)", "WithNumLayers(int32)", "WithOutputSizes(...int32)",
		},
		ac.NasConfig(): {
			"WithGraphConfig(*GraphConfig)", "WithOperations(...*Operation)",
		},
		ac.Operation(): {
			"WithOperationType(string)", "WithParameters(...*ParameterSpec)",
		},
		ac.OptimalTrial(): {
			"WithBestTrialName(string)", "WithObservation(*Observation)", "WithParameterAssignments(...*ParameterAssignment)",
		},
		ac.ParameterSpec(): {
			"WithFeasibleSpace(*FeasibleSpace)", "WithName(string)", "WithParameterType(ParameterType)",
		},
		ac.TrialParameterSpec(): {
			"WithDescription(string)", "WithName(string)", "WithReference(string)",
		},
		ac.TrialSource(): {
			"WithConfigMap(*ConfigMapSource)", "WithTrialSpec(Unstructured)",
		},
		ac.TrialTemplate(): {
			"WithConfigMap(*ConfigMapSource)", "WithFailureCondition(string)", "WithPrimaryContainerName(string)",
			"WithPrimaryPodLabels(map[string]string)", "WithRetain(bool)", "WithSuccessCondition(string)",
			"WithTrialParameters(...*TrialParameterSpec)", "WithTrialSpec(Unstructured)",
		},
	} {
		owner := reflect.TypeOf(built)
		for _, want := range methods {
			name, _, _ := strings.Cut(want, "(")
			method, found := owner.MethodByName(name)
			if !found {
				t.Errorf("%v has no %s", owner, want)
				continue
			}
			argument := noise.ReplaceAllString(method.Type.In(1).String(), "")
			if method.Type.IsVariadic() {
				argument = "..." + strings.TrimPrefix(argument, "[]")
			}
			want = strings.Replace(want, "ExperimentConditionType", "Type", 1) // an alias
			if got := name + "(" + argument + ")"; got != want || method.Type.Out(0) != owner {
				t.Errorf("%v has %s; want %s", owner, got, want)
			}
		}
	}
}
