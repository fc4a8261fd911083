---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundledeployments.operators.operatorframework.io
spec:
  group: operators.operatorframework.io
  names:
    categories:
    - waybill
    kind: BundleDeployment
    listKind: BundleDeploymentList
    plural: bundledeployments
    shortNames:
    - bd
    singular: bundledeployment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.installed.version
      name: Installed
      type: string
    - jsonPath: .status.installed.namespace
      name: Namespace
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
    - jsonPath: .status.installed.source
      name: Source
      priority: 1
      type: string
    - jsonPath: .status.installed.digest
      name: Digest
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          BundleDeployment installs one bundle. An Operator owns the one of its own
          name; one can also be used alone, with no catalog. Whoever may write one can
          become cluster-admin.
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
            description: The bundle that is wanted, and how to install it.
            properties:
              bundle:
                description: What the catalog said of the bundle. An Operator sets
                  it.
                properties:
                  catalog:
                    description: The Catalog's name.
                    type: string
                  channel:
                    description: The channel that it was taken from.
                    type: string
                  digest:
                    description: |-
                      The only content that may be fetched for it. The default is what the source
                      holds at the first fetch.
                    type: string
                  name:
                    description: The bundle's name.
                    type: string
                  package:
                    description: The package's name.
                    type: string
                  properties:
                    description: The APIs that the bundle provides, and what it requires.
                    items:
                      description: Property is one property of a bundle in a file-based
                        catalog.
                      properties:
                        type:
                          description: Its type, such as olm.gvk.
                          type: string
                        value:
                          description: Its value, as JSON.
                          type: string
                      required:
                      - type
                      - value
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  version:
                    description: The bundle's version.
                    type: string
                required:
                - name
                - package
                - version
                type: object
              install:
                default: {}
                description: How the bundle is installed.
                properties:
                  adopt:
                    description: Takes over existing objects that no other Operator
                      or BundleDeployment owns.
                    type: boolean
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
              installationName:
                description: |-
                  The name that objects, the field manager and stored releases go by. The
                  default is the BundleDeployment's. Given another's, it takes over from that
                  one, with no restart, when that one is deleted.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                x-kubernetes-validations:
                - message: installationName cannot be changed
                  rule: self == oldSelf
              paused:
                description: Stops rollouts and drift repair. Status, certificates
                  and deletion go on.
                type: boolean
              source:
                description: |-
                  Where the bundle is fetched from: exactly one of image, http, configMaps
                  and catalog. An image or a URL is fetched once, and again when it is edited.
                properties:
                  catalog:
                    description: A catalog entry that carries its manifests inline
                      (olm.bundle.object).
                    properties:
                      bundle:
                        description: The bundle's name in the catalog.
                        minLength: 1
                        type: string
                      name:
                        description: The Catalog's name.
                        minLength: 1
                        type: string
                      package:
                        description: The package that the bundle belongs to.
                        minLength: 1
                        type: string
                    required:
                    - bundle
                    - name
                    - package
                    type: object
                  configMaps:
                    description: ConfigMaps whose keys are the files. An edit of one
                      is picked up.
                    items:
                      description: ConfigMapSource places the keys of one ConfigMap
                        in a folder.
                      properties:
                        name:
                          description: The ConfigMap's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        path:
                          description: |-
                            The folder that its keys are files of, such as manifests. The default is
                            the top folder.
                          maxLength: 253
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  http:
                    description: A .tar.gz archive, or one JSON or YAML stream, behind
                      a URL.
                    properties:
                      authSecret:
                        description: The name of a Secret with the keys username and
                          password, or token.
                        maxLength: 253
                        type: string
                      insecure:
                        description: Allows plain HTTP, which is otherwise used for
                          loopback addresses only.
                        type: boolean
                      url:
                        description: The file's URL.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL with no user
                            or password in it; credentials go in authSecret
                          rule: self.matches('^https?://[^/?#@]+([/?#].*)?$')
                    required:
                    - url
                    type: object
                  image:
                    description: An OCI image.
                    properties:
                      insecure:
                        description: Allows plain HTTP, which is otherwise used for
                          loopback addresses only.
                        type: boolean
                      pullSecret:
                        description: |-
                          The name of a Secret of type kubernetes.io/dockerconfigjson. A Catalog's
                          secret pulls its bundles too.
                        maxLength: 253
                        type: string
                      ref:
                        description: The image reference, by tag or by digest.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - ref
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of image, http, configMaps and catalog
                  rule: '[has(self.image), has(self.http), has(self.configMaps), has(self.catalog)].exists_one(x,
                    x)'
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
                description: How much care a rollout takes.
                properties:
                  crdSafety:
                    default: Enforce
                    description: Enforce refuses a CRD change that would harm existing
                      resources.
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
                type: object
            required:
            - source
            type: object
            x-kubernetes-validations:
            - message: installationName cannot be changed
              rule: has(self.installationName) == has(oldSelf.installationName)
          status:
            default:
              observedGeneration: -1
            description: What is installed, and the rollout under way.
            properties:
              attempted:
                description: The request or, where there is none, the rollout.
                properties:
                  digest:
                    description: The digest of the content, once that is fetched.
                    type: string
                  generation:
                    description: The generation that last asked for it.
                    format: int64
                    type: integer
                  hash:
                    description: The hash of the source and settings that it is for.
                    type: string
                  message:
                    description: The same, for people.
                    type: string
                  outcome:
                    description: How it stands.
                    type: string
                  reason:
                    description: Why it was refused or failed.
                    type: string
                  startTime:
                    description: When its deadline began to run.
                    format: date-time
                    type: string
                required:
                - generation
                - hash
                - outcome
                - startTime
                type: object
              conditions:
                description: Installed, Healthy and Ready; and Stalled, UpgradeHeld
                  and Drifted while they are True.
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
              installed:
                description: The last release that rolled out completely and became
                  healthy.
                properties:
                  digest:
                    description: The digest of the content, as it was fetched.
                    type: string
                  hash:
                    description: A hash of the source and the settings.
                    type: string
                  manifest:
                    description: 'The digest of its stored manifest: the objects that
                      a repair or a rollback applies.'
                    type: string
                  namespace:
                    description: The install namespace.
                    type: string
                  source:
                    description: The source, as a string.
                    type: string
                  spec:
                    description: The spec that the release was made from, frozen.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  version:
                    description: The bundle's version. It is empty where the bundle
                      has none.
                    type: string
                required:
                - digest
                - hash
                - namespace
                - source
                - spec
                type: object
              inventory:
                description: The controller's record of what it may have applied.
                properties:
                  awaited:
                    description: The kinds, as group/version/Kind, that the bundle
                      would use if the cluster served them.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  format:
                    description: The version of this record's format.
                    format: int32
                    type: integer
                  objects:
                    description: The objects.
                    items:
                      description: InventoryObject is one object of an Inventory.
                      properties:
                        apiVersion:
                          description: Its API group and version.
                          type: string
                        certificate:
                          description: |-
                            The Secret, in the install namespace, of the serving certificate that the
                            object holds, mounts or trusts.
                          type: string
                        completed:
                          description: Set on a Job that has run to its end, and so
                            is not made again if it is deleted.
                          type: boolean
                        content:
                          description: |-
                            A hash of the content that is wanted. It is empty for an object that only
                            an earlier release had.
                          type: string
                        existed:
                          description: |-
                            Set on a workload that an earlier release had applied. It is unhealthy if it is
                            missing, even before it has been given the wanted content.
                          type: boolean
                        fields:
                          description: |-
                            A hash of the set of fields that the last apply owned. Kubernetes takes a
                            field out of that set when anyone else changes it, which is how drift shows.
                          type: string
                        frozen:
                          description: Set on a CRD that a rollback left as the failed
                            upgrade made it.
                          type: boolean
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                        yielded:
                          description: The keys of a Secret or a ConfigMap that the
                            last apply left as someone else wrote them.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  stored:
                    description: The digests of the bundles that are stored in Secrets.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  target:
                    description: The release that the objects are being brought to,
                      until that has succeeded.
                    properties:
                      digest:
                        description: The digest of the content, as it was fetched.
                        type: string
                      hash:
                        description: A hash of the source and the settings.
                        type: string
                      manifest:
                        description: 'The digest of its stored manifest: the objects
                          that a repair or a rollback applies.'
                        type: string
                      namespace:
                        description: The install namespace.
                        type: string
                      source:
                        description: The source, as a string.
                        type: string
                      spec:
                        description: The spec that the release was made from, frozen.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        description: The bundle's version. It is empty where the bundle
                          has none.
                        type: string
                    required:
                    - digest
                    - hash
                    - namespace
                    - source
                    - spec
                    type: object
                required:
                - format
                type: object
              observedGeneration:
                description: The generation that this status describes, or -1 before
                  the controller has seen any.
                format: int64
                type: integer
              request:
                description: What the spec asks for, while it is loading or refused.
                  Nothing has been written for it.
                properties:
                  digest:
                    description: The digest of the content, once that is fetched.
                    type: string
                  generation:
                    description: The generation that last asked for it.
                    format: int64
                    type: integer
                  hash:
                    description: The hash of the source and settings that it is for.
                    type: string
                  message:
                    description: The same, for people.
                    type: string
                  reason:
                    description: Why it was refused or failed.
                    type: string
                  startTime:
                    description: When its deadline began to run.
                    format: date-time
                    type: string
                  state:
                    description: How it stands.
                    type: string
                required:
                - generation
                - hash
                - startTime
                - state
                type: object
              rollout:
                description: The release that has begun to be written, until it is
                  the installed one.
                properties:
                  digest:
                    description: The digest of the content, once that is fetched.
                    type: string
                  generation:
                    description: The generation that last asked for it.
                    format: int64
                    type: integer
                  hash:
                    description: The hash of the source and settings that it is for.
                    type: string
                  message:
                    description: The same, for people.
                    type: string
                  reason:
                    description: Why it was refused or failed.
                    type: string
                  retry:
                    description: The value that the annotation waybill.dev/retry had
                      when it began.
                    type: string
                  rollbackFailure:
                    description: Why its rollback has failed.
                    type: string
                  rollbackTime:
                    description: When the deadline of its rollback began to run.
                    format: date-time
                    type: string
                  startTime:
                    description: When its deadline began to run.
                    format: date-time
                    type: string
                  state:
                    description: How it stands.
                    type: string
                  step:
                    description: 'How far it, or its rollback, has come: Apply, BecomeHealthy
                      or Prune.'
                    type: string
                required:
                - generation
                - hash
                - startTime
                - state
                type: object
              unhealthy:
                description: The objects that keep Healthy from being True. At most
                  20 are listed.
                items:
                  description: UnhealthyObject is an applied object that is missing
                    or not available.
                  properties:
                    kind:
                      description: Its kind.
                      type: string
                    message:
                      description: What is wrong with it.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                  required:
                  - kind
                  - message
                  - name
                  type: object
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
