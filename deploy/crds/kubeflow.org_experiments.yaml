---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: experiments.kubeflow.org
spec:
  group: kubeflow.org
  names:
    categories:
    - all
    - kubeflow
    - katib
    kind: Experiment
    listKind: ExperimentList
    plural: experiments
    singular: experiment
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
        description: Experiment is a search for the parameters that give a training
          job its best metric.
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
            description: |-
              ExperimentSpec says what to search, how, and for how long. Once it is stored, only the three
              counts, resumePolicy and the fields that Katib lacks, apart from warmStart, can be edited. The objective,
              metricsCollectorSpec, the parameters and the points of warmStart can be edited together with a higher rerun. No parameter
              can be removed, and trialSpec can change only when one is added.
            properties:
              algorithm:
                description: Algorithm chooses the parameters of each trial.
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
                x-kubernetes-validations:
                - message: only the trial counts can be edited
                  rule: self == oldSelf
              code:
                description: Code identifies the code that trials run, and may name
                  an archive of it. regatta run and regatta tune set it.
                properties:
                  acceptedThrough:
                    description: AcceptedThrough is the index up to which trials count
                      as having run this version, whichever they ran.
                    format: int32
                    type: integer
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
                  directory:
                    description: Directory is the submitter's working directory.
                    type: string
                  environmentDigest:
                    description: EnvironmentDigest is the part of Digest that comes
                      from environment variables.
                    type: string
                  files:
                    description: Files lists the scripts and configuration files that
                      the command names, relative to Directory.
                    items:
                      type: string
                    type: array
                  submittedAfter:
                    description: SubmittedAfter is the highest index of a trial at
                      that submission. Later trials use the budget even if an edit
                      outdates them.
                    format: int32
                    type: integer
                type: object
              deletedTrials:
                description: DeletedTrials records what regatta delete has removed.
                  Each keeps its share of MaxTrialCount, and its point does not run
                  again.
                items:
                  description: DeletedTrial is what an Experiment keeps of a Trial
                    that was deleted on purpose.
                  properties:
                    index:
                      format: int32
                      type: integer
                    lineage:
                      description: Lineage is a trial's place in a schedule.
                      properties:
                        parent:
                          description: Parent names the trial that was promoted, or
                            whose checkpoint this one starts from.
                          type: string
                        place:
                          description: Place is the rung or the member of the population,
                            from 0.
                          format: int32
                          type: integer
                        round:
                          description: Round is the bracket or the generation, from
                            1.
                          format: int32
                          type: integer
                      required:
                      - place
                      - round
                      type: object
                    name:
                      type: string
                    parameterAssignments:
                      items:
                        description: ParameterAssignment is the value that a parameter
                          has in one trial.
                        properties:
                          name:
                            type: string
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      type: array
                    uncounted:
                      description: IsUncounted is set if the trial used none of MaxTrialCount.
                      type: boolean
                  required:
                  - index
                  - name
                  type: object
                type: array
              earlierValues:
                description: |-
                  EarlierValues holds, for parameters that were added by an edit, the value with which the trials before it ran.
                  regatta run and regatta tune infer it from the template.
                items:
                  description: EarlierValue is the value with which trials ran before
                    an edit made it a parameter.
                  properties:
                    assumed:
                      description: IsAssumed is set if the template did not hold the
                        value. The search then models it, and no result reports it.
                      type: boolean
                    name:
                      description: Name is that of the parameter.
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              earlyStopping:
                description: EarlyStopping ends unpromising trials.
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
                x-kubernetes-validations:
                - message: only the trial counts can be edited
                  rule: self == oldSelf
              keepRunningTrials:
                description: |-
                  KeepRunningTrials lets trials run to their end after the Experiment has finished, as Katib
                  does. By default they are stopped and marked Killed. Katib lacks this field, and those below.
                type: boolean
              maxDurationSeconds:
                description: MaxDurationSeconds ends the Experiment once it has run
                  that long, not counting pauses.
                format: int64
                minimum: 1
                type: integer
              maxFailedTrialCount:
                description: |-
                  MaxFailedTrialCount fails the Experiment once this many trials, and at least one, have failed
                  or reported no objective. Unset means no limit.
                format: int32
                minimum: 0
                type: integer
              maxInitialTrialsWithoutMetric:
                description: |-
                  MaxInitialTrialsWithoutMetric fails the Experiment once this many trials have run to their end without the
                  objective, if no trial has reported it. Unset means no limit.
                format: int32
                minimum: 1
                type: integer
              maxTrialCount:
                description: MaxTrialCount is how many trials run in all. Unset means
                  no limit.
                format: int32
                minimum: 1
                type: integer
              maxTrialDurationSeconds:
                description: MaxTrialDurationSeconds stops each trial once it has
                  run that long, not counting waits and pauses.
                format: int64
                minimum: 1
                type: integer
              metricsCollectorSpec:
                default:
                  collector:
                    kind: StdOut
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
              nasConfig:
                description: NasConfig is the space of a neural architecture search,
                  in place of Parameters.
                properties:
                  graphConfig:
                    description: GraphConfig is the outline of the network.
                    properties:
                      inputSizes:
                        items:
                          format: int32
                          type: integer
                        type: array
                      numLayers:
                        format: int32
                        type: integer
                      outputSizes:
                        items:
                          format: int32
                          type: integer
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  operations:
                    items:
                      description: Operation is something that a layer may do.
                      properties:
                        operationType:
                          type: string
                        parameters:
                          items:
                            description: ParameterSpec is one thing to tune.
                            properties:
                              feasibleSpace:
                                description: FeasibleSpace is a range, for an int
                                  or a double, or a list. Its values may be written
                                  as strings or as numbers.
                                properties:
                                  distribution:
                                    default: uniform
                                    x-kubernetes-preserve-unknown-fields: true
                                  list:
                                    x-kubernetes-preserve-unknown-fields: true
                                  max:
                                    x-kubernetes-preserve-unknown-fields: true
                                  min:
                                    x-kubernetes-preserve-unknown-fields: true
                                  step:
                                    description: Step restricts a range to min + k*step.
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                type: string
                              parameterType:
                                description: ParameterType says what values a parameter
                                  takes.
                                type: string
                              when:
                                description: |-
                                  When has the parameter searched only while another has one of some values. Otherwise the template
                                  gets its min, or the first of its list, unless trialTemplate.omitInactive leaves it out. Katib lacks this field.
                                properties:
                                  parameter:
                                    description: Parameter names one that is declared
                                      earlier.
                                    type: string
                                  values:
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - parameter
                                - values
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: only the trial counts can be edited
                  rule: self == oldSelf
              objective:
                description: Objective is the metric to optimize.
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
              outputs:
                description: Outputs configures the directory in which each trial
                  keeps its files.
                properties:
                  accessMode:
                    description: |-
                      AccessMode is that of the created claim. Under ReadWriteOnce, the trials that run at the same time share one node.
                      The default is ReadWriteOnce if a trial has one pod, and ReadWriteMany otherwise.
                    enum:
                    - ReadWriteOnce
                    - ReadWriteMany
                    type: string
                  claimName:
                    description: ClaimName names an existing PersistentVolumeClaim.
                      Without it, Regatta creates a claim that is deleted with the
                      Experiment.
                    type: string
                  keepBest:
                    description: |-
                      KeepBest removes the directories of the ranked and diverged trials, except this many of the best. Unset means that
                      none is removed, apart from those that pbt can no longer continue from.
                    format: int32
                    minimum: 1
                    type: integer
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Size is the storage that the created claim requests.
                      The default is 20Gi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: StorageClassName is the class of the created claim.
                      Without it, the cluster's default class applies.
                    type: string
                type: object
              parallelTrialCount:
                default: 3
                description: ParallelTrialCount is how many trials run at once.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              parameters:
                description: Parameters is the search space.
                items:
                  description: ParameterSpec is one thing to tune.
                  properties:
                    feasibleSpace:
                      description: FeasibleSpace is a range, for an int or a double,
                        or a list. Its values may be written as strings or as numbers.
                      properties:
                        distribution:
                          default: uniform
                          x-kubernetes-preserve-unknown-fields: true
                        list:
                          x-kubernetes-preserve-unknown-fields: true
                        max:
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: Step restricts a range to min + k*step.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      type: string
                    parameterType:
                      description: ParameterType says what values a parameter takes.
                      type: string
                    when:
                      description: |-
                        When has the parameter searched only while another has one of some values. Otherwise the template
                        gets its min, or the first of its list, unless trialTemplate.omitInactive leaves it out. Katib lacks this field.
                      properties:
                        parameter:
                          description: Parameter names one that is declared earlier.
                          type: string
                        values:
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - parameter
                      - values
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              rerun:
                description: |-
                  Rerun, when it is raised, has the Experiment evaluated again under its current spec, whatever its ResumePolicy. A finished
                  one continues if its budgets allow. After an edit to the objective, the logs of finished trials are read again.
                format: int32
                minimum: 0
                type: integer
              rerunFailedThrough:
                description: |-
                  RerunFailedThrough cancels the trials up to this index that failed or gave no metric: they use no budget,
                  and their points run again.
                format: int32
                minimum: 0
                type: integer
              rerunTrials:
                description: RerunTrials names further trials to cancel in that way,
                  if they failed, gave no metric or were killed. regatta retry adds
                  to it.
                items:
                  type: string
                type: array
              resumePolicy:
                default: Never
                description: ResumePolicy says whether raising the budget that ended
                  an Experiment continues it.
                enum:
                - Never
                - LongRunning
                - FromVolume
                type: string
              suspend:
                description: Suspend lets running trials finish, and starts no more.
                type: boolean
              trialTemplate:
                description: TrialTemplate is the job that each trial runs.
                properties:
                  config:
                    description: Config is a configuration file of which each trial
                      gets a copy with its own values. Katib lacks this field.
                    properties:
                      addKeys:
                        description: AddKeys names the parameters to write although
                          the file lacks their keys.
                        items:
                          type: string
                        type: array
                      content:
                        description: Content is the text of the file. With that of
                          its includes, it can have 128 KiB.
                        type: string
                      includes:
                        description: Includes holds the files that this one names
                          by relative paths. Each trial gets them unchanged, at those
                          paths.
                        items:
                          description: ConfigInclude is a file that a ConfigFile includes.
                          properties:
                            content:
                              description: Content is the text of the file.
                              type: string
                            path:
                              description: Path is relative to the directory of the
                                ConfigFile, and may start with ../.
                              type: string
                          required:
                          - content
                          - path
                          type: object
                        type: array
                      name:
                        description: 'Name is the file''s name, whose extension gives
                          the format: .yaml, .yml, .json or .toml.'
                        type: string
                      wandb:
                        description: |-
                          WandB runs the program as a W&B agent would: wandb.config holds the values of a JSON file, what wandb.log receives is printed
                          as metrics, and WANDB_MODE defaults to offline. The primary container needs a command, and its image needs sh.
                        type: boolean
                    required:
                    - content
                    - name
                    type: object
                  configMap:
                    description: ConfigMapSource points to a template, as YAML, in
                      a ConfigMap.
                    properties:
                      configMapName:
                        type: string
                      configMapNamespace:
                        type: string
                      templatePath:
                        description: TemplatePath is the key in the ConfigMap's data.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  failureCondition:
                    description: FailureCondition is like SuccessCondition, and is
                      tested first.
                    type: string
                  literalCommand:
                    description: |-
                      LiteralCommand has each item of that container's command and args reach it as one argument, as written:
                      none is shell text, and $(VAR) is not expanded. Katib lacks this field.
                    type: boolean
                  omitInactive:
                    description: |-
                      OmitInactive leaves out of that container's command each argument that holds a conditional parameter whose condition
                      is false, together with its option. Katib lacks this field.
                    type: boolean
                  primaryContainerName:
                    description: PrimaryContainerName names the container that trains
                      and reports metrics.
                    type: string
                  primaryPodLabels:
                    additionalProperties:
                      type: string
                    description: PrimaryPodLabels selects the pods whose metrics count.
                      Empty means all of the job's pods.
                    type: object
                  retain:
                    description: Retain keeps a trial's job after the trial has finished.
                    type: boolean
                  successCondition:
                    description: SuccessCondition is a GJSON path over the job. It
                      holds when it finds an object or a non-empty array.
                    type: string
                  trialParameters:
                    description: TrialParameters declares the placeholders, ${trialParameters.NAME},
                      that the template uses.
                    items:
                      description: TrialParameterSpec declares a placeholder.
                      properties:
                        description:
                          type: string
                        name:
                          type: string
                        reference:
                          description: |-
                            Reference is a parameter's name, or ${trialSpec.X} where X is Name, Namespace, Kind, APIVersion,
                            Labels[key] or Annotations[key]. Katib lacks two more: OutputDir, the trial's output directory, and ConfigPath, its copy of config.
                          type: string
                        switch:
                          description: |-
                            Switch, if set, is what the placeholder stands for while the parameter is true. Otherwise it stands for no argument.
                            Katib lacks this field.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  trialSpec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: only the trial counts can be edited
                  rule: '(has(self.retain) ? has(oldSelf.retain) && self.retain ==
                    oldSelf.retain : !has(oldSelf.retain)) && (has(self.configMap)
                    ? has(oldSelf.configMap) && self.configMap == oldSelf.configMap
                    : !has(oldSelf.configMap)) && (has(self.primaryPodLabels) ? has(oldSelf.primaryPodLabels)
                    && self.primaryPodLabels == oldSelf.primaryPodLabels : !has(oldSelf.primaryPodLabels))
                    && (has(self.primaryContainerName) ? has(oldSelf.primaryContainerName)
                    && self.primaryContainerName == oldSelf.primaryContainerName :
                    !has(oldSelf.primaryContainerName)) && (has(self.literalCommand)
                    ? has(oldSelf.literalCommand) && self.literalCommand == oldSelf.literalCommand
                    : !has(oldSelf.literalCommand)) && (has(self.successCondition)
                    ? has(oldSelf.successCondition) && self.successCondition == oldSelf.successCondition
                    : !has(oldSelf.successCondition)) && (has(self.failureCondition)
                    ? has(oldSelf.failureCondition) && self.failureCondition == oldSelf.failureCondition
                    : !has(oldSelf.failureCondition))'
              warmStart:
                description: WarmStart gives the search earlier results, or points
                  to try first.
                properties:
                  experiments:
                    description: Experiments names some in the same namespace, whose
                      results are learnt once they have finished.
                    items:
                      type: string
                    type: array
                  points:
                    items:
                      description: WarmPoint is a result that is known already or,
                        if it has no metrics, a point to try first.
                      properties:
                        metrics:
                          description: Metrics holds the name and value of each objective.
                          items:
                            description: AlgorithmSetting is one setting of a search
                              or early stopping algorithm.
                            properties:
                              name:
                                type: string
                              value:
                                description: Value may be written as a string or as
                                  a number.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        parameterAssignments:
                          items:
                            description: ParameterAssignment is the value that a parameter
                              has in one trial.
                            properties:
                              name:
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type: array
                      required:
                      - parameterAssignments
                      type: object
                    type: array
                type: object
            required:
            - objective
            - trialTemplate
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: parallelTrialCount is above maxTrialCount
              rule: '!has(self.maxTrialCount) || self.parallelTrialCount == 3 || self.parallelTrialCount
                <= self.maxTrialCount'
            - message: only the trial counts can be edited
              rule: 'has(self.parameters) == has(oldSelf.parameters) && has(self.algorithm)
                == has(oldSelf.algorithm) && has(self.earlyStopping) == has(oldSelf.earlyStopping)
                && has(self.nasConfig) == has(oldSelf.nasConfig) && (has(self.warmStart)
                && has(self.warmStart.experiments) ? has(oldSelf.warmStart) && has(oldSelf.warmStart.experiments)
                && self.warmStart.experiments == oldSelf.warmStart.experiments : !has(oldSelf.warmStart)
                || !has(oldSelf.warmStart.experiments))'
            - message: only the trial counts can be edited, unless rerun is raised
              rule: self.objective == oldSelf.objective && self.metricsCollectorSpec
                == oldSelf.metricsCollectorSpec || self.?rerun.orValue(0) > oldSelf.?rerun.orValue(0)
            - message: only the trial counts can be edited, unless rerun is raised
              rule: '(!has(self.parameters) || !has(oldSelf.parameters) || self.parameters
                == oldSelf.parameters) && (has(self.warmStart) && has(self.warmStart.points)
                ? has(oldSelf.warmStart) && has(oldSelf.warmStart.points) && self.warmStart.points
                == oldSelf.warmStart.points : !has(oldSelf.warmStart) || !has(oldSelf.warmStart.points))
                || self.?rerun.orValue(0) > oldSelf.?rerun.orValue(0)'
            - message: a parameter cannot be removed; give it a single value
              rule: '!has(self.parameters) || !has(oldSelf.parameters) || size(self.parameters)
                >= size(oldSelf.parameters)'
            - message: only the trial counts can be edited; trialTemplate can change
                only to take a new parameter
              rule: 'self.trialTemplate == oldSelf.trialTemplate || has(self.parameters)
                && has(oldSelf.parameters) && (size(self.parameters) > size(oldSelf.parameters)
                || self.parameters != oldSelf.parameters && (has(self.trialTemplate.trialSpec)
                ? has(oldSelf.trialTemplate.trialSpec) && self.trialTemplate.trialSpec
                == oldSelf.trialTemplate.trialSpec : !has(oldSelf.trialTemplate.trialSpec))
                && (has(self.trialTemplate.config) ? has(oldSelf.trialTemplate.config)
                && self.trialTemplate.config == oldSelf.trialTemplate.config : !has(oldSelf.trialTemplate.config))
                && (has(self.trialTemplate.trialParameters) ? has(oldSelf.trialTemplate.trialParameters)
                && self.trialTemplate.trialParameters == oldSelf.trialTemplate.trialParameters
                : !has(oldSelf.trialTemplate.trialParameters)))'
            - message: the parameters of hyperband and pbt cannot be edited
              rule: (!has(self.parameters) || !has(oldSelf.parameters) || self.parameters
                == oldSelf.parameters) || !(self.?algorithm.?algorithmName.orValue('auto')
                in ['hyperband', 'pbt'])
          status:
            description: ExperimentStatus is the progress and the result of an Experiment.
            properties:
              baseline:
                description: Baseline is the trial of the first point to try, once
                  it exists. Katib lacks this field.
                properties:
                  state:
                    description: Type names an aspect of an object's state.
                    type: string
                  trialName:
                    type: string
                  value:
                    description: Value is that of the first objective. It is empty
                      unless the trial is ranked.
                    type: string
                required:
                - state
                - trialName
                type: object
              clock:
                description: Clock is how much of MaxDurationSeconds has been spent.
                  Katib lacks this field.
                properties:
                  elapsed:
                    type: string
                  since:
                    description: Since is when it began to count time that is not
                      in Elapsed yet. It is unset while the clock stands still.
                    format: date-time
                    type: string
                required:
                - elapsed
                type: object
              codeDigest:
                description: CodeDigest identifies the code whose results are ranked.
                  Katib lacks this field.
                type: string
              completionTime:
                format: date-time
                type: string
              conditions:
                description: Conditions holds the one that changed last at its end.
                items:
                  description: ExperimentCondition is one aspect of the state of an
                    Experiment.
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
              currentOptimalTrial:
                description: CurrentOptimalTrial is the best trial so far.
                properties:
                  bestTrialName:
                    type: string
                  inherited:
                    description: |-
                      Inherited is set if the result comes from the warm start. BestTrialName is then a Trial of
                      another Experiment, or warmStart.points[INDEX]. Katib lacks this field.
                    type: boolean
                  observation:
                    description: Observation is what a trial has reported.
                    properties:
                      metrics:
                        items:
                          description: Metric sums up every value of one metric, each
                            as the trial printed it. Min and Max cover the finite
                            numbers.
                          properties:
                            aggregate:
                              description: Aggregate is the mean that stands for the
                                trial, if the objective's aggregate takes one. Katib
                                lacks this field.
                              type: string
                            aggregateCount:
                              description: AggregateCount is the number of values
                                that Aggregate covers. Katib lacks this field.
                              format: int32
                              type: integer
                            label:
                              description: Label is the name with the words that qualify
                                it in the output, if there are any. Katib lacks this
                                field.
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
                  parameterAssignments:
                    items:
                      description: ParameterAssignment is the value that a parameter
                        has in one trial.
                      properties:
                        name:
                          type: string
                        value:
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    type: array
                type: object
              earlyStoppedTrialList:
                items:
                  type: string
                type: array
              failedTrialList:
                items:
                  type: string
                type: array
              failureCause:
                description: FailureCause says why a failed Experiment has failed.
                  Katib lacks this field.
                type: string
              killedTrialList:
                items:
                  type: string
                type: array
              lastReconcileTime:
                description: LastReconcileTime is never set.
                format: date-time
                type: string
              metricLabels:
                additionalProperties:
                  type: string
                description: |-
                  MetricLabels maps a metric's name to the label by which all trials are ranked, such as loss to "Val loss".
                  It leaves out a metric that no trial has printed with a qualifier. Katib lacks this field.
                type: object
              metricsUnavailableTrialList:
                items:
                  type: string
                type: array
              outputs:
                description: Outputs is the state of the trials' output directories.
                  Katib lacks this field.
                properties:
                  helperImage:
                    description: HelperImage is the operator's image, whose program
                      reads and removes directories in a claim.
                    type: string
                  keepBest:
                    description: KeepBest is the value of spec.outputs.keepBest that
                      this status reflects.
                    format: int32
                    type: integer
                  pendingIndexes:
                    description: PendingIndexes holds those of PrunedIndexes whose
                      files may not have been removed yet.
                    type: string
                  prunedIndexes:
                    description: PrunedIndexes holds the indexes of the trials whose
                      directories are pruned, in the form 1-4,7.
                    type: string
                type: object
              paretoTrialList:
                description: ParetoTrialList names, if there are several objectives,
                  the trials that no other beats in all of them. Katib lacks this
                  field.
                items:
                  type: string
                type: array
              pendingTrialList:
                items:
                  type: string
                type: array
              rerun:
                description: Rerun is the value of spec.rerun that this status reflects.
                  Katib lacks this field.
                format: int32
                type: integer
              restartedAfter:
                description: |-
                  RestartedAfter is the highest index of a trial when the Experiment last continued after an end. The killed
                  trials up to it are cancelled: they use no budget, and their points run again. Katib lacks this field.
                format: int32
                type: integer
              runningTrialList:
                items:
                  type: string
                type: array
              startTime:
                format: date-time
                type: string
              succeededTrialList:
                items:
                  type: string
                type: array
              trialMetricsUnavailable:
                format: int32
                type: integer
              trials:
                format: int32
                type: integer
              trialsDeleted:
                description: TrialsDeleted is the length of spec.deletedTrials that
                  this status reflects. Katib lacks this field.
                format: int32
                type: integer
              trialsDiverged:
                description: TrialsDiverged counts the finished trials whose objective
                  ended as nan or inf. Katib lacks this field.
                format: int32
                type: integer
              trialsEarlyStopped:
                format: int32
                type: integer
              trialsFailed:
                format: int32
                type: integer
              trialsKilled:
                format: int32
                type: integer
              trialsOutdated:
                description: TrialsOutdated counts the finished trials that ran other
                  code than the current. Katib lacks this field.
                format: int32
                type: integer
              trialsPending:
                format: int32
                type: integer
              trialsRereading:
                description: TrialsRereading counts the finished trials whose logs
                  are being read again. Katib lacks this field.
                format: int32
                type: integer
              trialsRunning:
                format: int32
                type: integer
              trialsSucceeded:
                format: int32
                type: integer
              trialsUncounted:
                description: TrialsUncounted counts the finished and deleted trials
                  that use none of MaxTrialCount. Katib lacks this field.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
