---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: trials.kubeflow.org
spec:
  group: kubeflow.org
  names:
    categories:
    - all
    - kubeflow
    - katib
    kind: Trial
    listKind: TrialList
    plural: trials
    singular: trial
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[-1:].type
      name: Type
      type: string
    - jsonPath: .status.conditions[-1:].status
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Trial is one run of an Experiment's job with one set of parameters.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: TrialSpec is the job to run and how to judge it. Most fields
              come from the Experiment's TrialTemplate.
            properties:
              code:
                description: Code is the version of the code when the Trial was created.
                  Katib lacks this field.
                properties:
                  archive:
                    description: Archive, if set, is the source that the primary container
                      runs, in place of its image's. --code sets it.
                    properties:
                      secrets:
                        description: Secrets names the Secrets whose values for the
                          key archive, joined in this order, are a tar file that gzip
                          has compressed.
                        items:
                          type: string
                        maxItems: 100
                        minItems: 1
                        type: array
                    required:
                    - secrets
                    type: object
                  commit:
                    description: Commit is the git commit that was checked out, with
                      the suffix -dirty if those files differed from it.
                    type: string
                  digest:
                    description: Digest covers the scripts in the command, the local
                      files that those import or name, and the environment variables
                      that they read.
                    type: string
                type: object
              earlyStopping:
                description: EarlyStopping is the rule that compares the trial with
                  its Experiment's others. Katib lacks this field.
                properties:
                  algorithmName:
                    type: string
                  algorithmSettings:
                    items:
                      description: AlgorithmSetting is one setting of a search or
                        early stopping algorithm.
                      properties:
                        name:
                          type: string
                        value:
                          description: Value may be written as a string or as a number.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              earlyStoppingRules:
                items:
                  description: EarlyStoppingRule is Katib's frozen form of a rule.
                    Nothing here sets or follows one.
                  properties:
                    comparison:
                      description: ComparisonType is how an EarlyStoppingRule compares.
                      type: string
                    name:
                      type: string
                    startStep:
                      format: int32
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              failureCondition:
                type: string
              index:
                description: Index is the trial's place in its Experiment, from 1.
                  Katib lacks this field.
                format: int32
                type: integer
              kill:
                description: Kill stops the trial gracefully and has it marked Killed.
                  Katib lacks this field.
                type: boolean
              killedByUser:
                description: KilledByUser, together with Kill, keeps the trial's point
                  from running again. Katib lacks this field.
                type: boolean
              labels:
                additionalProperties:
                  type: string
                type: object
              lineage:
                description: Lineage is the trial's place in the schedule of hyperband
                  or pbt. Katib lacks this field.
                properties:
                  parent:
                    description: Parent names the trial that was promoted, or whose
                      checkpoint this one starts from.
                    type: string
                  place:
                    description: Place is the rung or the member of the population,
                      from 0.
                    format: int32
                    type: integer
                  round:
                    description: Round is the bracket or the generation, from 1.
                    format: int32
                    type: integer
                required:
                - place
                - round
                type: object
              maxDurationSeconds:
                description: MaxDurationSeconds stops the trial once it has run that
                  long, not counting waits and pauses. Katib lacks this field.
                format: int64
                minimum: 1
                type: integer
              metricLabels:
                additionalProperties:
                  type: string
                description: MetricLabels maps a metric's name to the only label that
                  counts for it. Katib lacks this field.
                type: object
              metricsCollector:
                description: MetricsCollectorSpec says where trials report their metrics.
                properties:
                  collector:
                    default: {}
                    description: CollectorSpec chooses a collector.
                    properties:
                      customCollector:
                        description: CustomCollector is the container of the Custom
                          collector.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      kind:
                        description: Kind is StdOut if unset.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  source:
                    description: SourceSpec locates metrics and gives their format.
                    properties:
                      fileSystemPath:
                        description: FileSystemPath is what the File and TensorFlowEvent
                          collectors read.
                        properties:
                          format:
                            description: FileFormat is the format of a metrics file.
                            type: string
                          inPlace:
                            description: |-
                              InPlace reads the path where a local process writes it, with no volume, and excludes what was there before the trial
                              started. The path may then be relative to the working directory, and hold the wildcard *. In an image or on a cluster,
                              it must be in the trial's output directory. Katib lacks this field.
                            type: boolean
                          kind:
                            description: FileSystemKind tells a file from a directory.
                            type: string
                          path:
                            description: Path may hold the placeholders of the trial
                              template, ${trialParameters.NAME}.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      filter:
                        description: FilterSpec replaces the built-in ways of finding
                          metrics in text.
                        properties:
                          metricsFormat:
                            description: MetricsFormat holds regular expressions whose
                              first group is a metric's name and whose second is its
                              value.
                            items:
                              type: string
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      httpGet:
                        description: HTTPGet is the endpoint of the PrometheusMetric
                          collector.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              objective:
                description: ObjectiveSpec says which metric to optimize and which
                  others to record.
                properties:
                  additionalMetricNames:
                    items:
                      type: string
                    type: array
                  additionalObjectives:
                    description: |-
                      AdditionalObjectives are optimized along with the first. Goal and early stopping go by the first alone,
                      and so does the current optimal trial, unless there is a tie. Katib lacks this field.
                    items:
                      description: Objective is a metric with its direction.
                      properties:
                        objectiveMetricName:
                          type: string
                        type:
                          description: ObjectiveType is the direction of a search.
                          enum:
                          - minimize
                          - maximize
                          type: string
                      required:
                      - objectiveMetricName
                      - type
                      type: object
                    type: array
                  aggregate:
                    description: |-
                      Aggregate says which value of each objective stands for a trial, in place of its strategy: best, last, mean:N for
                      the mean of the last N values, or auto, which is best unless the series is long and noisy. Katib lacks this field.
                    type: string
                  goal:
                    description: Goal ends the Experiment once a trial is at least
                      this good.
                    type: number
                  metricStrategies:
                    description: |-
                      MetricStrategies says which of a metric's values stands for a trial. The default is min when
                      minimizing and max when maximizing.
                    items:
                      description: MetricStrategy says which of one metric's values
                        stands for a trial.
                      properties:
                        name:
                          type: string
                        value:
                          description: MetricStrategyType picks one of a metric's
                            values.
                          enum:
                          - min
                          - max
                          - latest
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  objectiveMetricName:
                    type: string
                  type:
                    description: ObjectiveType is the direction of a search.
                    enum:
                    - minimize
                    - maximize
                    type: string
                required:
                - objectiveMetricName
                - type
                type: object
                x-kubernetes-preserve-unknown-fields: true
              output:
                description: Output locates the trial's output directory, if it has
                  one. Katib lacks this field.
                properties:
                  claimName:
                    type: string
                  mountPath:
                    description: MountPath is the directory's path in the primary
                      container.
                    type: string
                  subPath:
                    description: SubPath is the directory's path within the claim.
                    type: string
                required:
                - claimName
                - mountPath
                - subPath
                type: object
              parameterAssignments:
                items:
                  description: ParameterAssignment is the value that a parameter has
                    in one trial.
                  properties:
                    name:
                      type: string
                    value:
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              primaryContainerName:
                type: string
              primaryPodLabels:
                additionalProperties:
                  type: string
                type: object
              reread:
                description: Reread, when it is raised, has the trial's log read again
                  under the current spec. Katib lacks this field.
                format: int32
                type: integer
              retainRun:
                type: boolean
              runSpec:
                description: RunSpec is the template with the parameters filled in.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              successCondition:
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: TrialStatus is the progress and the result of a Trial.
            properties:
              code:
                description: Code is the version of the code when the program started,
                  if that differs from spec.code. Katib lacks this field.
                properties:
                  archive:
                    description: Archive, if set, is the source that the primary container
                      runs, in place of its image's. --code sets it.
                    properties:
                      secrets:
                        description: Secrets names the Secrets whose values for the
                          key archive, joined in this order, are a tar file that gzip
                          has compressed.
                        items:
                          type: string
                        maxItems: 100
                        minItems: 1
                        type: array
                    required:
                    - secrets
                    type: object
                  commit:
                    description: Commit is the git commit that was checked out, with
                      the suffix -dirty if those files differed from it.
                    type: string
                  digest:
                    description: Digest covers the scripts in the command, the local
                      files that those import or name, and the environment variables
                      that they read.
                    type: string
                type: object
              completionTime:
                format: date-time
                type: string
              conditions:
                description: Conditions holds the one that changed last at its end.
                items:
                  description: TrialCondition is one aspect of the state of a Trial.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    lastUpdateTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      description: Type names an aspect of an object's state.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              earlierPods:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: EarlierPods maps each of those to the pods of other names
                  that it has replaced, oldest first. Katib lacks this field.
                type: object
              failedAttempts:
                description: FailedAttempts counts the times that the trial's own
                  program has failed. Katib lacks this field.
                format: int32
                type: integer
              lastFailure:
                description: LastFailure describes the latest of those. Katib lacks
                  this field.
                properties:
                  container:
                    type: string
                  exitCode:
                    description: ExitCode is 128 plus the signal's number if a signal
                      ended the program, and 0 if it never ran.
                    format: int32
                    type: integer
                  lastLines:
                    description: LastLines is the end of the primary container's output.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  pod:
                    type: string
                  reason:
                    type: string
                type: object
              lastReconcileTime:
                description: LastReconcileTime is never set.
                format: date-time
                type: string
              lostJobs:
                description: |-
                  LostJobs holds the UID of each job that failed only because its pods were evicted or deleted,
                  and was made again. Katib lacks this field.
                items:
                  type: string
                type: array
              milestones:
                description: Milestones holds what early stopping has looked at. Katib
                  lacks this field.
                items:
                  description: Milestone sums up a trial's objective up to a step
                    at which early stopping looks at it.
                  properties:
                    best:
                      type: string
                    mean:
                      type: string
                    step:
                      format: int64
                      type: integer
                  required:
                  - best
                  - mean
                  - step
                  type: object
                type: array
              milestonesOf:
                description: MilestonesOf is the UID of the pod that those are from,
                  with a suffix after a restart. Katib lacks this field.
                type: string
              observation:
                description: Observation sums up the metrics of the latest attempt
                  and of those that it has resumed from, also while it runs.
                properties:
                  metrics:
                    items:
                      description: Metric sums up every value of one metric, each
                        as the trial printed it. Min and Max cover the finite numbers.
                      properties:
                        aggregate:
                          description: Aggregate is the mean that stands for the trial,
                            if the objective's aggregate takes one. Katib lacks this
                            field.
                          type: string
                        aggregateCount:
                          description: AggregateCount is the number of values that
                            Aggregate covers. Katib lacks this field.
                          format: int32
                          type: integer
                        label:
                          description: Label is the name with the words that qualify
                            it in the output, if there are any. Katib lacks this field.
                          type: string
                        latest:
                          type: string
                        max:
                          type: string
                        min:
                          type: string
                        name:
                          type: string
                      type: object
                    type: array
                type: object
              pods:
                description: Pods names the primary pods of the latest attempt. Katib
                  lacks this field.
                items:
                  type: string
                type: array
              reading:
                description: Reading says where in the output the metrics were found.
                  Katib lacks this field.
                properties:
                  candidates:
                    description: Candidates lists, if the objective is missing, the
                      names under which the output reports numbers.
                    items:
                      type: string
                    type: array
                  labels:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: Labels maps a metric's name to every label that matched
                      it. It leaves out a metric that was printed only by its bare
                      name.
                    type: object
                  line:
                    description: Line is the line from which the objective's latest
                      value was read.
                    type: string
                type: object
              reread:
                description: Reread is the value of spec.reread that this status reflects.
                  Katib lacks this field.
                format: int32
                type: integer
              resumed:
                description: Resumed is set if the latest attempt continues the curves
                  of an earlier one. Katib lacks this field.
                type: boolean
              runTime:
                description: RunTime is how long the program has run. It is set only
                  under spec.maxDurationSeconds. Katib lacks this field.
                properties:
                  countedUntil:
                    description: CountedUntil is the time up to which Elapsed counts.
                    format: date-time
                    type: string
                  elapsed:
                    type: string
                required:
                - countedUntil
                - elapsed
                type: object
              startTime:
                format: date-time
                type: string
              stopReason:
                description: StopReason says why early stopping or the timeout is
                  ending the trial. Katib lacks this field.
                type: string
              timedOut:
                description: TimedOut is set if that is the timeout, spec.maxDurationSeconds.
                  Katib lacks this field.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
