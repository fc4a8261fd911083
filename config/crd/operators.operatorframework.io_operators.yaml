---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: operators.operators.operatorframework.io
spec:
  group: operators.operatorframework.io
  names:
    categories:
    - waybill
    kind: Operator
    listKind: OperatorList
    plural: operators
    shortNames:
    - op
    singular: operator
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.packageName
      name: Package
      type: string
    - jsonPath: .status.installedVersion
      name: Installed
      type: string
    - jsonPath: .status.resolvedVersion
      name: Resolved
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.resolvedCatalog
      name: Catalog
      priority: 1
      type: string
    - jsonPath: .status.installedBundleSource
      name: Installed-Source
      priority: 1
      type: string
    - jsonPath: .status.resolvedBundleSource
      name: Resolved-Source
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Operator asks for a package to be installed and kept up to date. Whoever may
          write one can become cluster-admin.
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
            description: What is wanted.
            properties:
              catalogSelector:
                description: |-
                  Selects the Catalogs to resolve against by their labels. Each also has its
                  name in the label kubernetes.io/metadata.name. The default is all. An
                  installed package leaves its Catalog only after an edit of this field.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              channel:
                description: |-
                  The channel to follow. The default is the package's default channel, and
                  the one that the installed bundle came from. Any other serves only to meet version.
                maxLength: 253
                type: string
              install:
                default: {}
                description: How the bundle is installed.
                properties:
                  adopt:
                    description: Takes over existing objects that no other Operator
                      or BundleDeployment owns.
                    type: boolean
                  dependencies:
                    default: Install
                    description: |-
                      Install creates an Operator for each missing dependency. Require only
                      says in status what is missing.
                    enum:
                    - Install
                    - Require
                    type: string
                  namespace:
                    description: |-
                      The namespace that the operator runs in, created if absent. Immutable.
                      The default is the bundle's suggestion (never kube-*), or else <package>-system.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a namespace name: lower-case letters, digits
                        and ''-'''
                      rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')
                  patches:
                    description: Changes to the rendered objects, made in order, after
                      workloads.
                    items:
                      description: Patch changes rendered objects. A release in which
                        it matches nothing is refused.
                      properties:
                        optional:
                          description: |-
                            Lets the patch match nothing: no object, or no container or other entry
                            of a list that it changes. That is then reported in status.warnings.
                          type: boolean
                        patch:
                          description: A strategic merge patch (a mapping) or a JSON
                            6902 patch (a list), in YAML or JSON.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        target:
                          description: The objects to change.
                          properties:
                            kind:
                              description: Their kind, such as Deployment.
                              minLength: 1
                              type: string
                            name:
                              description: Their name. The default is every object
                                of the kind.
                              type: string
                          required:
                          - kind
                          type: object
                        versions:
                          description: |-
                            The bundle versions that the patch is for, spelled as spec.version is. It
                            is left out of others. The default is every version, but an upgrade that
                            changes an image which the patch sets is then refused.
                          maxLength: 128
                          type: string
                          x-kubernetes-validations:
                          - message: must be a version such as 1.2.3, or a range such
                              as 1.x, ~1.2 or '>=1.2 <2'
                            rule: self.matches('^ *(((=|!=|>|<|>=|=>|<=|=<|~|~>|\\^)
                              *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?((
                              +| *, *| *[|][|] *| +- +)((=|!=|>|<|>=|=>|<=|=<|~|~>|\\^)
                              *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)*)?
                              *$')
                      required:
                      - patch
                      - target
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  serviceAccountName:
                    description: |-
                      A ServiceAccount of the install namespace to apply the bundle as, in
                      place of the controller's own.
                    maxLength: 253
                    type: string
                  timeout:
                    default: 10m
                    description: How long one rollout may take before it counts as
                      failed.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 90s, 10m
                        or 1h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1s')
                  watchNamespaces:
                    description: |-
                      The namespaces that the operator watches. The default is all of them
                      where the bundle supports that, or else its own.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: each must be a namespace name; leave the list out to
                        watch all namespaces
                      rule: self.all(n, n.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'))
                  workloads:
                    description: Settings for every workload of the bundle.
                    properties:
                      env:
                        description: Variables for every container. One replaces the
                          bundle's of the same name.
                        items:
                          description: EnvVar represents an environment variable present
                            in a Container.
                          properties:
                            name:
                              description: |-
                                Name of the environment variable.
                                May consist of any printable ASCII characters except '='.
                              type: string
                            value:
                              description: |-
                                Variable references $(VAR_NAME) are expanded
                                using the previously defined environment variables in the container and
                                any service environment variables. If a variable cannot be resolved,
                                the reference in the input string will be unchanged. Double $$ are reduced
                                to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                Escaped references will never be expanded, regardless of whether the variable
                                exists or not.
                                Defaults to "".
                              type: string
                            valueFrom:
                              description: Source for the environment variable's value.
                                Cannot be used if value is not empty.
                              properties:
                                configMapKeyRef:
                                  description: Selects a key of a ConfigMap.
                                  properties:
                                    key:
                                      description: |-
                                        The key to select from the ConfigMap's Data field.
                                        Keys in the BinaryData field are not currently propagated to container env vars.
                                      type: string
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                    optional:
                                      description: Specify whether the ConfigMap or
                                        its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-map-type: atomic
                                fieldRef:
                                  description: |-
                                    Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                    spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                  properties:
                                    apiVersion:
                                      description: Version of the schema the FieldPath
                                        is written in terms of, defaults to "v1".
                                      type: string
                                    fieldPath:
                                      description: Path of the field to select in
                                        the specified API version.
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                  x-kubernetes-map-type: atomic
                                fileKeyRef:
                                  description: |-
                                    FileKeyRef selects a key of the env file.
                                    Requires the EnvFiles feature gate to be enabled.
                                  properties:
                                    key:
                                      description: |-
                                        The key within the env file. An invalid key will prevent the pod from starting.
                                        The keys defined within a source may consist of any printable ASCII characters except '='.
                                        During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                      type: string
                                    optional:
                                      default: false
                                      description: |-
                                        Specify whether the file or its key must be defined. If the file or key
                                        does not exist, then the env var is not published.
                                        If optional is set to true and the specified key does not exist,
                                        the environment variable will not be set in the Pod's containers.

                                        If optional is set to false and the specified key does not exist,
                                        an error will be returned during Pod creation.
                                      type: boolean
                                    path:
                                      description: |-
                                        The path within the volume from which to select the file.
                                        Must be relative and may not contain the '..' path or start with '..'.
                                      type: string
                                    volumeName:
                                      description: The name of the volume mount containing
                                        the env file.
                                      type: string
                                  required:
                                  - key
                                  - path
                                  - volumeName
                                  type: object
                                  x-kubernetes-map-type: atomic
                                resourceFieldRef:
                                  description: |-
                                    Selects a resource of the container: only resources limits and requests
                                    (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                  properties:
                                    containerName:
                                      description: 'Container name: required for volumes,
                                        optional for env vars'
                                      type: string
                                    divisor:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: Specifies the output format of
                                        the exposed resources, defaults to "1"
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      description: 'Required: resource to select'
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                  x-kubernetes-map-type: atomic
                                secretKeyRef:
                                  description: Selects a key of a secret in the pod's
                                    namespace
                                  properties:
                                    key:
                                      description: The key of the secret to select
                                        from.  Must be a valid secret key.
                                      type: string
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                    optional:
                                      description: Specify whether the Secret or its
                                        key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-map-type: atomic
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      imagePullSecrets:
                        description: Added to the pods' pull secrets. They live in
                          the install namespace.
                        items:
                          description: |-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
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
                        type: array
                        x-kubernetes-list-type: atomic
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Added to the pods' node selector.
                        type: object
                      replicas:
                        description: Replaces the number of replicas.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      resources:
                        description: Replaces the requests and limits of every container.
                        properties:
                          claims:
                            description: |-
                              Claims lists the names of resources, defined in spec.resourceClaims,
                              that are used by this container.

                              This field depends on the
                              DynamicResourceAllocation feature gate.

                              This field is immutable. It can only be set for containers.
                            items:
                              description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                              properties:
                                name:
                                  description: |-
                                    Name must match the name of one entry in pod.spec.resourceClaims of
                                    the Pod where this field is used. It makes that resource available
                                    inside a container.
                                  type: string
                                request:
                                  description: |-
                                    Request is the name chosen for a request in the referenced claim.
                                    If empty, everything from the claim is made available, otherwise
                                    only the result of this request.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          limits:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                            description: |-
                              Limits describes the maximum amount of compute resources allowed.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                          requests:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                            description: |-
                              Requests describes the minimum amount of compute resources required.
                              If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                              otherwise to an implementation-defined value. Requests cannot exceed Limits.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                        type: object
                      tolerations:
                        description: Added to the pods' tolerations.
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                                Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict). Zero and
                                negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'namespace is immutable: to move an operator, delete this
                    object with uninstall: KeepData and create it again'
                  rule: '(has(self.__namespace__) ? self.__namespace__ : "") == (has(oldSelf.__namespace__)
                    ? oldSelf.__namespace__ : "")'
              packageName:
                description: The package to install, as the catalog names it. Immutable.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be a package name: letters, digits, ''-'', ''_''
                    and ''.'''
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                - message: 'packageName is immutable: create another Operator for
                    another package'
                  rule: self == oldSelf
              paused:
                description: Stops rollouts and drift repair. Status, certificates
                  and deletion go on.
                type: boolean
              uninstall:
                default: KeepData
                description: |-
                  What deletion does. KeepData leaves CRDs and custom resources. Purge
                  deletes them too. Neither deletes a namespace.
                enum:
                - KeepData
                - Purge
                type: string
              upgrade:
                default: {}
                description: When and how upgrades happen.
                properties:
                  approval:
                    default: Automatic
                    description: Manual goes no further than approvedVersion. An exact
                      spec.version approves itself.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  approvedDigest:
                    description: |-
                      Approves content by its digest: other content under the installed version,
                      or that of approvedVersion, which then must have it. Once that content is
                      installed, it has no further effect.
                    maxLength: 71
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be sha256: and 64 hexadecimal digits'
                      rule: self.matches('^(sha256:[0-9a-f]{64})?$')
                  approvedVersion:
                    description: |-
                      Approves a bundle, and the hops whose upgrade edges lead to it. A first
                      install starts at it. It is a ceiling also where approval is Automatic.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must be an exact version such as 1.2.3
                      rule: self.matches('^(v?[0-9]+[.][0-9]+[.][0-9]+(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)?$')
                  crdSafety:
                    default: Enforce
                    description: Enforce refuses a CRD change that would harm existing
                      resources.
                    enum:
                    - Enforce
                    - Ignore
                    type: string
                  edges:
                    default: Enforce
                    description: |-
                      Enforce follows the catalog's upgrade edges, hop by hop. Ignore allows any
                      jump, downgrades too.
                    enum:
                    - Enforce
                    - Ignore
                    type: string
                  onFailure:
                    default: Hold
                    description: |-
                      What follows a failed upgrade. Hold leaves it in place, and it succeeds
                      if it recovers. Rollback restores the last good bundle, but for its CRDs.
                    enum:
                    - Hold
                    - Rollback
                    type: string
                  windows:
                    description: A hop starts only while one of these is open. The
                      default is at any time.
                    items:
                      description: Window is a recurring span of time in which upgrades
                        may start.
                      properties:
                        duration:
                          description: How long it stays open, in elapsed time.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration of at least 1s, such as 30m
                              or 4h
                            rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                              && duration(self) >= duration('1s')
                        schedule:
                          description: When it opens, as a cron expression of five
                            fields, such as "0 2 * * 6".
                          maxLength: 128
                          minLength: 1
                          type: string
                        timeZone:
                          default: UTC
                          description: The IANA time zone of the schedule, such as
                            Europe/Berlin.
                          maxLength: 64
                          type: string
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              version:
                description: |-
                  An exact version or a range: "1.2.3", "1.2", "1.x", "~1.2", "^1",
                  ">=1.2 <2", "1.x || 2.x". A range leaves prereleases out unless it names
                  one. The default is any version, prereleases included.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must be a version such as 1.2.3, or a range such as 1.x,
                    ~1.2 or '>=1.2 <2'
                  rule: self.matches('^ *(((=|!=|>|<|>=|=>|<=|=<|~|~>|\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?((
                    +| *, *| *[|][|] *| +- +)((=|!=|>|<|>=|=>|<=|=<|~|~>|\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)*)?
                    *$')
            required:
            - packageName
            type: object
          status:
            default:
              observedGeneration: -1
            description: What that resolves to and, apart from it, what is installed.
            properties:
              conditions:
                description: |-
                  Resolved, Installed, Healthy and Ready; and Stalled, UpgradeHeld,
                  Deprecated and Drifted while they are True. The observedGeneration of
                  Installed is the last generation that converged.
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
              decision:
                description: |-
                  The controller's record of its last decision. It stands while no new one
                  can be made: after a restart, and while a catalog is lost.
                properties:
                  dependencyCatalogs:
                    description: The Catalogs that a held or stalled hop would take
                      new dependencies from.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  deprecation:
                    description: The vendor's deprecation messages.
                    type: string
                  failure:
                    description: The last failure. Losing a catalog does not end it.
                    properties:
                      hash:
                        description: A hash of the fields of the spec whose edit may
                          mend it.
                        type: string
                      message:
                        description: The same, for people.
                        type: string
                      reason:
                        description: The reason that conditions give for it.
                        type: string
                      stalled:
                        description: Set when it ends only if someone changes something.
                        type: boolean
                    required:
                    - hash
                    - message
                    - reason
                    type: object
                  holds:
                    description: Each hold on the upgrade.
                    items:
                      description: Obstacle is a reason not to go on.
                      properties:
                        message:
                          description: The same, for people.
                          type: string
                        reason:
                          description: The reason that conditions give for it.
                          type: string
                        stalled:
                          description: Set when it ends only if someone changes something.
                          type: boolean
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  message:
                    description: The same, for people.
                    type: string
                  reason:
                    description: Why.
                    type: string
                  request:
                    description: A hash of the fields by which the spec then chose
                      a bundle.
                    type: string
                  resolved:
                    description: 'Whether the spec resolved: True, False or Unknown.'
                    type: string
                  rolledBack:
                    description: |-
                      "<hash>;<retry>" of the next hop, if that was rolled back: its release, and the value
                      of the annotation waybill.dev/retry then. It outlives the BundleDeployment.
                    type: string
                  wait:
                    description: What else kept the next hop from starting.
                    properties:
                      message:
                        description: The same, for people.
                        type: string
                      reason:
                        description: The reason that conditions give for it.
                        type: string
                      stalled:
                        description: Set when it ends only if someone changes something.
                        type: boolean
                    required:
                    - message
                    - reason
                    type: object
                  waitingFor:
                    description: The packages that must be Ready before the next hop,
                      less those that one of them needs.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - message
                - reason
                - resolved
                type: object
              dependencies:
                description: The Operators that this one needs, directly or through
                  others.
                items:
                  description: Dependency is an Operator that another one needs.
                  properties:
                    name:
                      description: The Operator's name.
                      type: string
                    package:
                      description: Its package.
                      type: string
                    version:
                      description: The version of it that meets the need.
                      type: string
                  required:
                  - name
                  - package
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              installedBundleName:
                description: That bundle's name in its catalog.
                type: string
              installedBundleSource:
                description: |-
                  The source of the last bundle that rolled out completely and became
                  healthy. It equals resolvedBundleSource once converged.
                type: string
              installedCatalog:
                description: The Catalog that it came from.
                type: string
              installedChannel:
                description: The channel that it came from, where that is known.
                type: string
              installedDigest:
                description: The digest of that bundle's content, as it was fetched.
                type: string
              installedVersion:
                description: That bundle's version.
                type: string
              observedGeneration:
                description: The generation that this status describes, or -1 before
                  the controller has seen any.
                format: int64
                type: integer
              origin:
                description: |-
                  The Catalog that the package is taken from. No other takes its place until
                  spec.catalogSelector is edited.
                properties:
                  catalog:
                    description: The Catalog's name.
                    type: string
                  selector:
                    description: The spec.catalogSelector under which it last had
                      the package.
                    type: string
                  sourceHash:
                    description: A hash of its source, by which it is known under
                      another name.
                    type: string
                required:
                - catalog
                type: object
              resolvedBundleSource:
                description: The target bundle's image reference, as the catalog spells
                  it.
                type: string
              resolvedCatalog:
                description: The Catalog that the target bundle is in.
                type: string
              resolvedVersion:
                description: The target bundle's version.
                type: string
              spentDigest:
                description: The last spec.upgrade.approvedDigest whose content was
                  installed.
                type: string
              uninstalling:
                description: Set once the deletion waits for nothing, and the removal
                  has begun.
                type: boolean
              upgradePath:
                description: The versions still to go through, the target last.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              warnings:
                description: |-
                  What was left out of the bundle or had no effect, such as an object of a
                  kind that the cluster lacks, and what is kept because it holds data.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
