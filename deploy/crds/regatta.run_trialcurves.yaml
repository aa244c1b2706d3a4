---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: trialcurves.regatta.run
spec:
  group: regatta.run
  names:
    kind: TrialCurves
    listKind: TrialCurvesList
    plural: trialcurves
    singular: trialcurve
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TrialCurves holds a trial's metrics step by step, and how far its logs have been read. It has the
          Trial's name and is owned by it. A trial that printed each metric once has none, since its
          observation says it all.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          histories:
            description: Histories has an entry for each primary replica, while an
              unfinished trial has had several attempts.
            items:
              description: History is what the controller needs to continue the curves
                of one replica after a restart of the operator.
              properties:
                attempts:
                  description: Attempts has the latest attempt last. Those that have
                    been read to their end are joined into one entry.
                  items:
                    description: Attempt is what one or more consecutive runs of a
                      replica's program have reported.
                    properties:
                      containerID:
                        type: string
                      cursor:
                        description: Cursor is the last line that Curves covers or,
                          if the source is pushed, the time of its last write.
                        properties:
                          ties:
                            description: Ties counts the lines read since the first
                              with that timestamp, that one included.
                            format: int64
                            type: integer
                          unixNano:
                            description: UnixNano is the latest timestamp read.
                            format: int64
                            type: integer
                        required:
                        - ties
                        - unixNano
                        type: object
                      curves:
                        description: 'Curves has at most one entry for each metric:
                          the series that counts.'
                        items:
                          description: Curve is one series of a metric.
                          properties:
                            counters:
                              description: Counters holds the epoch and the step that
                                the output gave for each point, if any. Its format
                                is private.
                              format: byte
                              type: string
                            data:
                              description: |-
                                Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                                evenly thinned, but the latest is always there.
                              format: byte
                              type: string
                            label:
                              description: Label is the name with the words that qualify
                                it in the output, such as "Val loss".
                              type: string
                            line:
                              description: Line is the text that the latest value
                                was read from.
                              type: string
                            max:
                              type: string
                            min:
                              description: Min and Max cover every finite value, as
                                printed. They are empty if there is none.
                              type: string
                            name:
                              type: string
                            order:
                              description: Order is the index of the series among
                                those of its metric, by first appearance.
                              format: int32
                              type: integer
                            origin:
                              description: 'Origin is the kind of text that the values
                                were read from: Progress, Prose, Setting or Logged.
                                It is empty for ordinary lines.'
                              type: string
                            recent:
                              description: Recent holds the last finite values, up
                                to 1,000, as big-endian float64. It is set only if
                                Data lacks some points.
                              format: byte
                              type: string
                          required:
                          - data
                          - name
                          type: object
                        type: array
                      gap:
                        description: Gap is set if part of the log could not be read.
                        type: boolean
                      hadOutputFiles:
                        description: HadOutputFiles is set if the run may have found
                          a checkpoint in the trial's output directory.
                        type: boolean
                      joinedCount:
                        description: JoinedCount is the number of other runs that
                          the entry stands for.
                        format: int32
                        type: integer
                      open:
                        description: Open is set while reports may have been acknowledged
                          that are not here yet.
                        type: boolean
                      otherCurves:
                        description: OtherCurves holds the series that matched a metric's
                          name but do not count, such as those of other labels.
                        items:
                          description: Curve is one series of a metric.
                          properties:
                            counters:
                              description: Counters holds the epoch and the step that
                                the output gave for each point, if any. Its format
                                is private.
                              format: byte
                              type: string
                            data:
                              description: |-
                                Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                                evenly thinned, but the latest is always there.
                              format: byte
                              type: string
                            label:
                              description: Label is the name with the words that qualify
                                it in the output, such as "Val loss".
                              type: string
                            line:
                              description: Line is the text that the latest value
                                was read from.
                              type: string
                            max:
                              type: string
                            min:
                              description: Min and Max cover every finite value, as
                                printed. They are empty if there is none.
                              type: string
                            name:
                              type: string
                            order:
                              description: Order is the index of the series among
                                those of its metric, by first appearance.
                              format: int32
                              type: integer
                            origin:
                              description: 'Origin is the kind of text that the values
                                were read from: Progress, Prose, Setting or Logged.
                                It is empty for ordinary lines.'
                              type: string
                            recent:
                              description: Recent holds the last finite values, up
                                to 1,000, as big-endian float64. It is set only if
                                Data lacks some points.
                              format: byte
                              type: string
                          required:
                          - data
                          - name
                          type: object
                        type: array
                      parserState:
                        description: ParserState is what the parser needs to continue
                          at Cursor, such as the header of a table. Its format is
                          private.
                        format: byte
                        type: string
                      pod:
                        type: string
                      podUID:
                        description: PodUID is set only if the source is pushed.
                        type: string
                    required:
                    - containerID
                    - cursor
                    - pod
                    type: object
                  type: array
                joinedContainerIDs:
                  description: JoinedContainerIDs identifies the runs that are part
                    of that entry.
                  items:
                    type: string
                  type: array
                pods:
                  description: Pods names the pods that have run it, oldest first.
                  items:
                    type: string
                  type: array
                replica:
                  description: Replica identifies the replica within its job.
                  type: string
              type: object
            type: array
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
          pushed:
            description: |-
              Pushed has an entry for each pod that has reported by the protocol of Katib's DB manager. One
              with no pod was copied from Katib's database.
            items:
              description: Source is what one run of one container has reported.
              properties:
                containerID:
                  type: string
                cursor:
                  description: Cursor is the last line that Curves covers or, if the
                    source is pushed, the time of its last write.
                  properties:
                    ties:
                      description: Ties counts the lines read since the first with
                        that timestamp, that one included.
                      format: int64
                      type: integer
                    unixNano:
                      description: UnixNano is the latest timestamp read.
                      format: int64
                      type: integer
                  required:
                  - ties
                  - unixNano
                  type: object
                curves:
                  description: 'Curves has at most one entry for each metric: the
                    series that counts.'
                  items:
                    description: Curve is one series of a metric.
                    properties:
                      counters:
                        description: Counters holds the epoch and the step that the
                          output gave for each point, if any. Its format is private.
                        format: byte
                        type: string
                      data:
                        description: |-
                          Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                          evenly thinned, but the latest is always there.
                        format: byte
                        type: string
                      label:
                        description: Label is the name with the words that qualify
                          it in the output, such as "Val loss".
                        type: string
                      line:
                        description: Line is the text that the latest value was read
                          from.
                        type: string
                      max:
                        type: string
                      min:
                        description: Min and Max cover every finite value, as printed.
                          They are empty if there is none.
                        type: string
                      name:
                        type: string
                      order:
                        description: Order is the index of the series among those
                          of its metric, by first appearance.
                        format: int32
                        type: integer
                      origin:
                        description: 'Origin is the kind of text that the values were
                          read from: Progress, Prose, Setting or Logged. It is empty
                          for ordinary lines.'
                        type: string
                      recent:
                        description: Recent holds the last finite values, up to 1,000,
                          as big-endian float64. It is set only if Data lacks some
                          points.
                        format: byte
                        type: string
                    required:
                    - data
                    - name
                    type: object
                  type: array
                gap:
                  description: Gap is set if part of the log could not be read.
                  type: boolean
                open:
                  description: Open is set while reports may have been acknowledged
                    that are not here yet.
                  type: boolean
                otherCurves:
                  description: OtherCurves holds the series that matched a metric's
                    name but do not count, such as those of other labels.
                  items:
                    description: Curve is one series of a metric.
                    properties:
                      counters:
                        description: Counters holds the epoch and the step that the
                          output gave for each point, if any. Its format is private.
                        format: byte
                        type: string
                      data:
                        description: |-
                          Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                          evenly thinned, but the latest is always there.
                        format: byte
                        type: string
                      label:
                        description: Label is the name with the words that qualify
                          it in the output, such as "Val loss".
                        type: string
                      line:
                        description: Line is the text that the latest value was read
                          from.
                        type: string
                      max:
                        type: string
                      min:
                        description: Min and Max cover every finite value, as printed.
                          They are empty if there is none.
                        type: string
                      name:
                        type: string
                      order:
                        description: Order is the index of the series among those
                          of its metric, by first appearance.
                        format: int32
                        type: integer
                      origin:
                        description: 'Origin is the kind of text that the values were
                          read from: Progress, Prose, Setting or Logged. It is empty
                          for ordinary lines.'
                        type: string
                      recent:
                        description: Recent holds the last finite values, up to 1,000,
                          as big-endian float64. It is set only if Data lacks some
                          points.
                        format: byte
                        type: string
                    required:
                    - data
                    - name
                    type: object
                  type: array
                parserState:
                  description: ParserState is what the parser needs to continue at
                    Cursor, such as the header of a table. Its format is private.
                  format: byte
                  type: string
                pod:
                  type: string
                podUID:
                  description: PodUID is set only if the source is pushed.
                  type: string
              required:
              - containerID
              - cursor
              - pod
              type: object
            type: array
          sources:
            description: |-
              Sources has an entry for each primary pod of the latest attempt. If that attempt has resumed from a checkpoint,
              its curves start with the values of the earlier ones.
            items:
              description: Source is what one run of one container has reported.
              properties:
                containerID:
                  type: string
                cursor:
                  description: Cursor is the last line that Curves covers or, if the
                    source is pushed, the time of its last write.
                  properties:
                    ties:
                      description: Ties counts the lines read since the first with
                        that timestamp, that one included.
                      format: int64
                      type: integer
                    unixNano:
                      description: UnixNano is the latest timestamp read.
                      format: int64
                      type: integer
                  required:
                  - ties
                  - unixNano
                  type: object
                curves:
                  description: 'Curves has at most one entry for each metric: the
                    series that counts.'
                  items:
                    description: Curve is one series of a metric.
                    properties:
                      counters:
                        description: Counters holds the epoch and the step that the
                          output gave for each point, if any. Its format is private.
                        format: byte
                        type: string
                      data:
                        description: |-
                          Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                          evenly thinned, but the latest is always there.
                        format: byte
                        type: string
                      label:
                        description: Label is the name with the words that qualify
                          it in the output, such as "Val loss".
                        type: string
                      line:
                        description: Line is the text that the latest value was read
                          from.
                        type: string
                      max:
                        type: string
                      min:
                        description: Min and Max cover every finite value, as printed.
                          They are empty if there is none.
                        type: string
                      name:
                        type: string
                      order:
                        description: Order is the index of the series among those
                          of its metric, by first appearance.
                        format: int32
                        type: integer
                      origin:
                        description: 'Origin is the kind of text that the values were
                          read from: Progress, Prose, Setting or Logged. It is empty
                          for ordinary lines.'
                        type: string
                      recent:
                        description: Recent holds the last finite values, up to 1,000,
                          as big-endian float64. It is set only if Data lacks some
                          points.
                        format: byte
                        type: string
                    required:
                    - data
                    - name
                    type: object
                  type: array
                gap:
                  description: Gap is set if part of the log could not be read.
                  type: boolean
                open:
                  description: Open is set while reports may have been acknowledged
                    that are not here yet.
                  type: boolean
                otherCurves:
                  description: OtherCurves holds the series that matched a metric's
                    name but do not count, such as those of other labels.
                  items:
                    description: Curve is one series of a metric.
                    properties:
                      counters:
                        description: Counters holds the epoch and the step that the
                          output gave for each point, if any. Its format is private.
                        format: byte
                        type: string
                      data:
                        description: |-
                          Data holds the points as gzipped CSV: step, Unix nanoseconds, value. Beyond MaxPoints they are
                          evenly thinned, but the latest is always there.
                        format: byte
                        type: string
                      label:
                        description: Label is the name with the words that qualify
                          it in the output, such as "Val loss".
                        type: string
                      line:
                        description: Line is the text that the latest value was read
                          from.
                        type: string
                      max:
                        type: string
                      min:
                        description: Min and Max cover every finite value, as printed.
                          They are empty if there is none.
                        type: string
                      name:
                        type: string
                      order:
                        description: Order is the index of the series among those
                          of its metric, by first appearance.
                        format: int32
                        type: integer
                      origin:
                        description: 'Origin is the kind of text that the values were
                          read from: Progress, Prose, Setting or Logged. It is empty
                          for ordinary lines.'
                        type: string
                      recent:
                        description: Recent holds the last finite values, up to 1,000,
                          as big-endian float64. It is set only if Data lacks some
                          points.
                        format: byte
                        type: string
                    required:
                    - data
                    - name
                    type: object
                  type: array
                parserState:
                  description: ParserState is what the parser needs to continue at
                    Cursor, such as the header of a table. Its format is private.
                  format: byte
                  type: string
                pod:
                  type: string
                podUID:
                  description: PodUID is set only if the source is pushed.
                  type: string
              required:
              - containerID
              - cursor
              - pod
              type: object
            type: array
        type: object
    served: true
    storage: true
