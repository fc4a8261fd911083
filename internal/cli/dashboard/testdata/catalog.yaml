schema: olm.package
name: autoscaler
defaultChannel: stable
description: Scales workloads by the length of their queues.
---
schema: olm.channel
package: autoscaler
name: stable
entries:
- {name: autoscaler.v1.0.0}
- {name: autoscaler.v1.1.0, replaces: autoscaler.v1.0.0}
- {name: autoscaler.v2.0.0, replaces: autoscaler.v1.1.0}
- {name: autoscaler.v2.1.0, replaces: autoscaler.v2.0.0}
- {name: autoscaler.v2.2.0, replaces: autoscaler.v2.1.0}
- {name: autoscaler.v2.3.0, replaces: autoscaler.v2.2.0}
- {name: autoscaler.v2.4.0, replaces: autoscaler.v2.3.0}
- {name: autoscaler.v2.4.1, replaces: autoscaler.v2.4.0}
- {name: autoscaler.v2.5.0, replaces: autoscaler.v2.4.1, skipRange: ">=2.4.0 <2.5.0"}
- {name: autoscaler.v2.6.0, replaces: autoscaler.v2.5.0}
- {name: autoscaler.v2.6.1, replaces: autoscaler.v2.6.0, skips: [autoscaler.v2.5.0]}
- {name: autoscaler.v2.7.0, replaces: autoscaler.v2.6.1, skipRange: ">=2.5.0 <2.7.0"}
- {name: autoscaler.v2.7.1, replaces: autoscaler.v2.7.0}
- {name: autoscaler.v2.8.0, replaces: autoscaler.v2.7.1}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v1.0.0, image: "registry.example/autoscaler:1.0.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 1.0.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v1.1.0, image: "registry.example/autoscaler:1.1.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 1.1.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.0.0, image: "registry.example/autoscaler:2.0.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.0.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.1.0, image: "registry.example/autoscaler:2.1.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.1.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.2.0, image: "registry.example/autoscaler:2.2.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.2.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.3.0, image: "registry.example/autoscaler:2.3.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.3.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.4.0, image: "registry.example/autoscaler:2.4.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.4.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.4.1, image: "registry.example/autoscaler:2.4.1", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.4.1}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.5.0, image: "registry.example/autoscaler:2.5.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.5.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.6.0, image: "registry.example/autoscaler:2.6.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.6.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.6.1, image: "registry.example/autoscaler:2.6.1", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.6.1}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.7.0, image: "registry.example/autoscaler:2.7.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.7.0}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.7.1, image: "registry.example/autoscaler:2.7.1", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.7.1}}]}
---
{schema: olm.bundle, package: autoscaler, name: autoscaler.v2.8.0, image: "registry.example/autoscaler:2.8.0", properties: [{type: olm.package, value: {packageName: autoscaler, version: 2.8.0}}]}
---
schema: olm.deprecations
package: autoscaler
entries: [{reference: {schema: olm.bundle, name: autoscaler.v2.6.0}, message: It loses metrics.}]
---
schema: olm.package
name: markup
defaultChannel: <u>stable</u>
description: <script>window.injected = true</script>
---
{schema: olm.channel, package: markup, name: <u>stable</u>, entries: [{name: markup.v1.0.0}]}
---
schema: olm.deprecations
package: markup
entries: [{reference: {schema: olm.bundle, name: markup.v1.0.0}, message: </title><img src=x>}]
---
{schema: olm.bundle, package: markup, name: markup.v1.0.0, image: "registry.example/markup:1.0.0", properties: [{type: olm.package, value: {packageName: markup, version: 1.0.0}}]}
