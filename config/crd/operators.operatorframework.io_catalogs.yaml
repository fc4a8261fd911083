---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: catalogs.operators.operatorframework.io
spec:
  group: operators.operatorframework.io
  names:
    categories:
    - waybill
    kind: Catalog
    listKind: CatalogList
    plural: catalogs
    shortNames:
    - ctlg
    singular: catalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.packages
      name: Packages
      type: integer
    - jsonPath: .status.bundles
      name: Bundles
      type: integer
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Catalog makes the packages of a file-based catalog available
          to Operators.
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
            description: Where the catalog is, and how it ranks.
            properties:
              pollInterval:
                default: 10m
                description: How often the source is asked for new content. At least
                  1s.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 30s, 10m or
                    24h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1s')
              priority:
                default: 0
                description: Where several catalogs have a match for an Operator,
                  the highest priority wins.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              source:
                description: 'Where the catalog is fetched from: exactly one of image,
                  http and configMaps.'
                properties:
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
                - message: set exactly one of image, http and configMaps
                  rule: '[has(self.image), has(self.http), has(self.configMaps)].exists_one(x,
                    x)'
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: What is being served of it.
            properties:
              bundles:
                description: The number of bundles.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              conditions:
                description: Ready, and Stalled while it is True.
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
              digest:
                description: The digest of the content.
                type: string
              loadedAt:
                description: When content with this digest was first loaded.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes, or -1 before
                  the controller has seen any.
                format: int64
                type: integer
              packages:
                description: The number of packages.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              problems:
                description: Faults in the content, each of which affects only its
                  own package. At most 20 are listed.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
