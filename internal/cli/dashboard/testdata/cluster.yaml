kind: Operator
metadata: {name: autoscaler}
spec: {packageName: autoscaler, version: "~2.7"}
status:
  observedGeneration: 1
  installedVersion: 2.4.0
  installedCatalog: community
  installedBundleSource: registry.example/autoscaler:2.4.0
  resolvedVersion: 2.7.1
  resolvedCatalog: community
  resolvedBundleSource: registry.example/autoscaler:2.7.1
  upgradePath: [2.5.0, 2.7.0, 2.7.1]
  dependencies: [{name: certificates, package: certificates, version: 1.16.5}]
  conditions:
  - {type: Resolved, status: "True", observedGeneration: 1, reason: Resolved, message: "Resolved to 2.7.1 in Catalog community."}
  - {type: Installed, status: "True", observedGeneration: 1, reason: Installed, message: "2.4.0 is installed."}
  - {type: Healthy, status: "False", observedGeneration: 1, reason: Unhealthy, message: "Deployment autoscaler/autoscaler is not available."}
  - {type: Ready, status: "False", observedGeneration: 1, reason: WorkloadFailed, message: "2.5.0 failed: Deployment autoscaler/autoscaler exceeded its progress deadline. Look at its pods, or set another version."}
  - {type: Stalled, status: "True", observedGeneration: 1, reason: WorkloadFailed, message: "2.5.0 failed: Deployment autoscaler/autoscaler exceeded its progress deadline. Look at its pods, or set another version."}
---
kind: BundleDeployment
metadata: {name: autoscaler}
spec: {source: {image: {ref: "registry.example/autoscaler:2.5.0"}}}
status:
  unhealthy: [{kind: Deployment, namespace: autoscaler, name: autoscaler, message: 0 of 1 new replicas are ready}]
---
apiVersion: v1
kind: Event
metadata: {name: autoscaler.1, namespace: default}
involvedObject: {name: autoscaler}
type: Warning
reason: WorkloadFailed
message: The rollout of 2.5.0 failed.
---
kind: Operator
metadata: {name: certificates, labels: {waybill.dev/dependency: "true"}}
spec: {packageName: certificates}
status:
  observedGeneration: 1
  installedVersion: 1.16.5
  installedCatalog: community
  installedBundleSource: registry.example/certificates:1.16.5
  resolvedVersion: 1.16.5
  resolvedCatalog: community
  resolvedBundleSource: registry.example/certificates:1.16.5
  conditions:
  - {type: Ready, status: "True", observedGeneration: 1, reason: Ready, message: ""}
---
kind: Operator
metadata: {name: charts}
spec: {packageName: charts-operator}
status:
  observedGeneration: 1
  installedVersion: 5.15.1
  installedCatalog: community
  installedBundleSource: registry.example/charts-operator:5.15.1
  resolvedVersion: 5.24.0
  resolvedCatalog: community
  resolvedBundleSource: registry.example/charts-operator:5.24.0
  conditions:
  - {type: Ready, status: "True", observedGeneration: 1, reason: Ready, message: ""}
  - {type: UpgradeHeld, status: "True", observedGeneration: 1, reason: ApprovalRequired, message: "5.24.0 waits for approval: run `waybill approve charts`."}
---
kind: Operator
metadata: {name: queue}
spec: {packageName: queue}
status:
  observedGeneration: 1
  installedVersion: 2.20.1
  installedCatalog: community
  installedBundleSource: registry.example/queue:2.20.1
  resolvedVersion: 2.22.3
  resolvedCatalog: community
  resolvedBundleSource: registry.example/queue:2.22.3
  upgradePath: [2.21.0, 2.22.3]
  conditions:
  - {type: Ready, status: "False", observedGeneration: 1, reason: RollingOut, message: "Rolling out 2.21.0: 1 of 2 replicas are ready."}
---
kind: Operator
metadata: {name: markup}
spec: {packageName: markup}
status:
  observedGeneration: 1
  installedVersion: 1.0.0
  installedCatalog: community
  installedBundleSource: registry.example/markup:1.0.0
  resolvedVersion: 1.0.0
  resolvedCatalog: community
  resolvedBundleSource: registry.example/markup:1.0.0
  conditions:
  - {type: Ready, status: "True", observedGeneration: 1, reason: Ready, message: ""}
  - {type: Deprecated, status: "True", observedGeneration: 1, reason: Deprecated, message: "<img src=x onerror=alert(1)> Use <b>another</b>."}
---
kind: Catalog
metadata: {name: community}
spec: {source: {configMaps: [{name: community}]}}
status:
  observedGeneration: 1
  digest: $DIGEST
  packages: 2
  bundles: 15
  problems: ["package <i>broken</i> has no channel"]
  conditions:
  - {type: Ready, status: "True", observedGeneration: 1, reason: Ready, message: ""}
