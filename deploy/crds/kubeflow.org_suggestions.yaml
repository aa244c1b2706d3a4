---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: suggestions.kubeflow.org
spec:
  group: kubeflow.org
  names:
    categories:
    - all
    - kubeflow
    - katib
    kind: Suggestion
    listKind: SuggestionList
    plural: suggestions
    singular: suggestion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[-1:].type
      name: Type
      type: string
    - jsonPath: .status.conditions[-1:].status
      name: Status
      type: string
    - jsonPath: .spec.requests
      name: Requested
      type: string
    - jsonPath: .status.suggestionCount
      name: Assigned
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Suggestion mirrors an Experiment's search for clients that read
          it. Nothing acts on it.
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
            description: SuggestionSpec is what the Experiment has asked of its algorithm.
            properties:
              algorithm:
                description: AlgorithmSpec names a search algorithm.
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
              earlyStopping:
                description: EarlyStoppingSpec names an early stopping algorithm.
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
              requests:
                description: Requests is the number of trials asked for so far.
                format: int32
                type: integer
              resumePolicy:
                description: ResumePolicyType says whether a finished Experiment can
                  be continued.
                enum:
                - Never
                - LongRunning
                - FromVolume
                type: string
            type: object
          status:
            description: SuggestionStatus is what the algorithm has answered.
            properties:
              algorithmSettings:
                items:
                  description: AlgorithmSetting is one setting of a search or early
                    stopping algorithm.
                  properties:
                    name:
                      type: string
                    value:
                      description: Value may be written as a string or as a number.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              completionTime:
                format: date-time
                type: string
              conditions:
                items:
                  description: SuggestionCondition is one aspect of the state of a
                    Suggestion.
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
              lastReconcileTime:
                description: LastReconcileTime is never set.
                format: date-time
                type: string
              startTime:
                format: date-time
                type: string
              suggestionCount:
                format: int32
                type: integer
              suggestions:
                description: Suggestions holds the newest assignments. The Trials
                  hold them all.
                items:
                  description: TrialAssignment is one answer of the algorithm.
                  properties:
                    earlyStoppingRules:
                      items:
                        description: EarlyStoppingRule is Katib's frozen form of a
                          rule. Nothing here sets or follows one.
                        properties:
                          comparison:
                            description: ComparisonType is how an EarlyStoppingRule
                              compares.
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
                    labels:
                      additionalProperties:
                        type: string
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
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
