---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kueueoperators.cache.kannon92
spec:
  group: cache.kannon92
  names:
    kind: KueueOperator
    listKind: KueueOperatorList
    plural: kueueoperators
    singular: kueueoperator
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.kueueVersion
      name: Kueue
      type: string
    - jsonPath: .status.jobSetVersion
      name: JobSet
      type: string
    - jsonPath: .status.leaderWorkerSetVersion
      name: LWS
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: KueueOperator installs and keeps Kueue, JobSet and LeaderWorkerSet.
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
            description: KueueOperatorSpec has a section for each component that is
              to be installed. Removing one uninstalls it.
            properties:
              jobSet:
                description: JobSetSpec installs JobSet, in the namespace jobset-system.
                properties:
                  chart:
                    description: |-
                      Chart replaces the project's published Helm chart: an oci:// reference, the URL of an archive, or a
                      path in the add-on controller's pod. {version} stands for the image's tag without its v.
                    type: string
                  jobSetImage:
                    description: JobSetImage is the controller's image, with a tag
                      that names its version.
                    minLength: 1
                    type: string
                  proxy:
                    description: Proxy is the image of the kube-rbac-proxy sidecar,
                      which JobSet had before v0.8.0.
                    type: string
                  takeOver:
                    description: TakeOver allows changing an installation that something
                      else has made.
                    type: boolean
                  values:
                    description: Values are given to the chart.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - jobSetImage
                type: object
              kueue:
                description: Kueue installs Kueue, in the namespace kueue-system.
                properties:
                  chart:
                    description: |-
                      Chart replaces the project's published Helm chart: an oci:// reference, the URL of an archive, or a
                      path in the add-on controller's pod. {version} stands for the image's tag without its v.
                    type: string
                  image:
                    description: Image is the controller's, with a tag that names
                      its version.
                    minLength: 1
                    type: string
                  takeOver:
                    description: TakeOver allows changing an installation that something
                      else has made.
                    type: boolean
                  values:
                    description: Values are given to the chart.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - image
                type: object
              leaderWorkerSet:
                description: LeaderWorkerSet installs LeaderWorkerSet, in the namespace
                  lws-system.
                properties:
                  chart:
                    description: |-
                      Chart replaces the project's published Helm chart: an oci:// reference, the URL of an archive, or a
                      path in the add-on controller's pod. {version} stands for the image's tag without its v.
                    type: string
                  image:
                    description: Image is the controller's, with a tag that names
                      its version.
                    minLength: 1
                    type: string
                  takeOver:
                    description: TakeOver allows changing an installation that something
                      else has made.
                    type: boolean
                  values:
                    description: Values are given to the chart.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - image
                type: object
            type: object
          status:
            description: KueueOperatorStatus says what is installed. A version is
              set once it has rolled out.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobSetVersion:
                type: string
              kueueVersion:
                type: string
              leaderWorkerSetVersion:
                type: string
              observedGeneration:
                description: ObservedGeneration is the latest for which every component
                  has been looked at.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
