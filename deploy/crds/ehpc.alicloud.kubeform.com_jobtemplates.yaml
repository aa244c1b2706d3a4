---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: jobtemplates.ehpc.alicloud.kubeform.com
spec:
  group: ehpc.alicloud.kubeform.com
  names:
    kind: JobTemplate
    listKind: JobTemplateList
    plural: jobtemplates
    singular: jobtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: JobTemplate describes an HPC batch job. A JobRun runs it, and
          with a provider it is also kept in Alibaba Cloud E-HPC.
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
            description: JobTemplateSpec is a template, and where it is kept.
            properties:
              backendRef:
                description: BackendRef names a Secret that says where to keep the
                  state, as a Terraform state file.
                properties:
                  name:
                    default: ""
                    description: |-
                      Name of the referent.
                      This field is effectively required, but due to backwards compatibility is
                      allowed to be empty. Instances of this type with an empty value here are
                      almost certainly wrong.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              providerRef:
                description: ProviderRef names a Secret with credentials under the
                  key provider. Without it, nothing is synced.
                properties:
                  name:
                    default: ""
                    description: |-
                      Name of the referent.
                      This field is effectively required, but due to backwards compatibility is
                      allowed to be empty. Instances of this type with an empty value here are
                      almost certainly wrong.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              resource:
                description: JobTemplateSpecResource has E-HPC's fields. An empty
                  text or a 0 counts as unset.
                properties:
                  arrayRequest:
                    description: ArrayRequest is FIRST-LAST:STEP. To run it, it may
                      also be a list, and end in %N to run N at a time.
                    type: string
                  clockTime:
                    description: 'ClockTime limits each element: hh:mm:ss, mm:ss or
                      seconds.'
                    type: string
                  commandLine:
                    description: 'CommandLine is for sh, or a whole script that begins
                      with #!.'
                    type: string
                  gpu:
                    description: Gpu is for each node.
                    format: int64
                    type: integer
                  id:
                    description: ID is E-HPC's. The controller sets it; give it to
                      adopt a template that is there.
                    type: string
                  jobTemplateName:
                    type: string
                  mem:
                    description: Mem is for each node, in GB, MB or KB.
                    type: string
                  node:
                    format: int64
                    type: integer
                  packagePath:
                    description: PackagePath is the directory to run in.
                    type: string
                  priority:
                    description: Priority is from 0 to 9, and higher goes first.
                    format: int64
                    type: integer
                  queue:
                    type: string
                  reRunable:
                    description: ReRunable has an element that fails run again. If
                      it is false, not even one that is evicted does.
                    type: boolean
                  runasUser:
                    type: string
                  stderrRedirectPath:
                    type: string
                  stdoutRedirectPath:
                    type: string
                  task:
                    description: Task is the number of processes on each node.
                    format: int64
                    type: integer
                  thread:
                    description: Thread is the number of CPUs for each task.
                    format: int64
                    type: integer
                  variables:
                    description: Variables is [{Name:a,Value:1},{Name:b,Value:2}],
                      or the same as JSON.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: commandLine and jobTemplateName are required
                  rule: has(self.commandLine) && has(self.jobTemplateName)
              state:
                description: State is what E-HPC held after the last sync. The controller
                  writes it, unless there is a backend.
                properties:
                  arrayRequest:
                    description: ArrayRequest is FIRST-LAST:STEP. To run it, it may
                      also be a list, and end in %N to run N at a time.
                    type: string
                  clockTime:
                    description: 'ClockTime limits each element: hh:mm:ss, mm:ss or
                      seconds.'
                    type: string
                  commandLine:
                    description: 'CommandLine is for sh, or a whole script that begins
                      with #!.'
                    type: string
                  gpu:
                    description: Gpu is for each node.
                    format: int64
                    type: integer
                  id:
                    description: ID is E-HPC's. The controller sets it; give it to
                      adopt a template that is there.
                    type: string
                  jobTemplateName:
                    type: string
                  mem:
                    description: Mem is for each node, in GB, MB or KB.
                    type: string
                  node:
                    format: int64
                    type: integer
                  packagePath:
                    description: PackagePath is the directory to run in.
                    type: string
                  priority:
                    description: Priority is from 0 to 9, and higher goes first.
                    format: int64
                    type: integer
                  queue:
                    type: string
                  reRunable:
                    description: ReRunable has an element that fails run again. If
                      it is false, not even one that is evicted does.
                    type: boolean
                  runasUser:
                    type: string
                  stderrRedirectPath:
                    type: string
                  stdoutRedirectPath:
                    type: string
                  task:
                    description: Task is the number of processes on each node.
                    format: int64
                    type: integer
                  thread:
                    description: Thread is the number of CPUs for each task.
                    format: int64
                    type: integer
                  variables:
                    description: Variables is [{Name:a,Value:1},{Name:b,Value:2}],
                      or the same as JSON.
                    type: string
                type: object
              terminationPolicy:
                description: TerminationPolicy says whether a JobTemplate may be deleted.
                enum:
                - Delete
                - DoNotTerminate
                type: string
              updatePolicy:
                description: UpdatePolicy says whether the template in E-HPC may be
                  replaced by one with another id.
                enum:
                - Destroy
                - DoNotDestroy
                type: string
            required:
            - resource
            type: object
            x-kubernetes-validations:
            - message: resource.id cannot change while updatePolicy is DoNotDestroy
              rule: '!has(self.updatePolicy) || self.updatePolicy != ''DoNotDestroy''
                || !has(self.resource.id) || !has(oldSelf.resource.id) || oldSelf.resource.id.size()
                == 0 || self.resource.id.size() == 0 || self.resource.id == oldSelf.resource.id'
          status:
            description: JobTemplateStatus says how the sync stands.
            properties:
              applied:
                description: Applied is the resource as it was last sent.
                properties:
                  arrayRequest:
                    description: ArrayRequest is FIRST-LAST:STEP. To run it, it may
                      also be a list, and end in %N to run N at a time.
                    type: string
                  clockTime:
                    description: 'ClockTime limits each element: hh:mm:ss, mm:ss or
                      seconds.'
                    type: string
                  commandLine:
                    description: 'CommandLine is for sh, or a whole script that begins
                      with #!.'
                    type: string
                  gpu:
                    description: Gpu is for each node.
                    format: int64
                    type: integer
                  id:
                    description: ID is E-HPC's. The controller sets it; give it to
                      adopt a template that is there.
                    type: string
                  jobTemplateName:
                    type: string
                  mem:
                    description: Mem is for each node, in GB, MB or KB.
                    type: string
                  node:
                    format: int64
                    type: integer
                  packagePath:
                    description: PackagePath is the directory to run in.
                    type: string
                  priority:
                    description: Priority is from 0 to 9, and higher goes first.
                    format: int64
                    type: integer
                  queue:
                    type: string
                  reRunable:
                    description: ReRunable has an element that fails run again. If
                      it is false, not even one that is evicted does.
                    type: boolean
                  runasUser:
                    type: string
                  stderrRedirectPath:
                    type: string
                  stdoutRedirectPath:
                    type: string
                  task:
                    description: Task is the number of processes on each node.
                    format: int64
                    type: integer
                  thread:
                    description: Thread is the number of CPUs for each task.
                    format: int64
                    type: integer
                  variables:
                    description: Variables is [{Name:a,Value:1},{Name:b,Value:2}],
                      or the same as JSON.
                    type: string
                type: object
              conditions:
                description: Conditions is empty in the phase Current.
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
              creating:
                description: Creating is stored before E-HPC is asked for a new template,
                  and until that has been seen there.
                properties:
                  before:
                    description: Before has the ids of the templates that had its
                      name already.
                    items:
                      type: string
                    type: array
                  resource:
                    description: JobTemplateSpecResource has E-HPC's fields. An empty
                      text or a 0 counts as unset.
                    properties:
                      arrayRequest:
                        description: ArrayRequest is FIRST-LAST:STEP. To run it, it
                          may also be a list, and end in %N to run N at a time.
                        type: string
                      clockTime:
                        description: 'ClockTime limits each element: hh:mm:ss, mm:ss
                          or seconds.'
                        type: string
                      commandLine:
                        description: 'CommandLine is for sh, or a whole script that
                          begins with #!.'
                        type: string
                      gpu:
                        description: Gpu is for each node.
                        format: int64
                        type: integer
                      id:
                        description: ID is E-HPC's. The controller sets it; give it
                          to adopt a template that is there.
                        type: string
                      jobTemplateName:
                        type: string
                      mem:
                        description: Mem is for each node, in GB, MB or KB.
                        type: string
                      node:
                        format: int64
                        type: integer
                      packagePath:
                        description: PackagePath is the directory to run in.
                        type: string
                      priority:
                        description: Priority is from 0 to 9, and higher goes first.
                        format: int64
                        type: integer
                      queue:
                        type: string
                      reRunable:
                        description: ReRunable has an element that fails run again.
                          If it is false, not even one that is evicted does.
                        type: boolean
                      runasUser:
                        type: string
                      stderrRedirectPath:
                        type: string
                      stdoutRedirectPath:
                        type: string
                      task:
                        description: Task is the number of processes on each node.
                        format: int64
                        type: integer
                      thread:
                        description: Thread is the number of CPUs for each task.
                        format: int64
                        type: integer
                      variables:
                        description: Variables is [{Name:a,Value:1},{Name:b,Value:2}],
                          or the same as JSON.
                        type: string
                    type: object
                  time:
                    format: date-time
                    type: string
                required:
                - resource
                - time
                type: object
              id:
                description: ID outlasts a manifest that lacks it. Kubeform lacks
                  this field and the rest.
                type: string
              observedGeneration:
                description: ObservedGeneration is the latest that has reached the
                  phase Current.
                format: int64
                type: integer
              phase:
                description: Phase sums up a status.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
