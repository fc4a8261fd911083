package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// unknownField is a key that its place in an object does not have.
type unknownField struct {
	// parent is the path of the mapping that holds the key, and empty at the top.
	parent, key string
	// siblings are the fields that the mapping may have. It may be nil.
	siblings *structInfo
}

func (f unknownField) path() string { return strings.TrimPrefix(f.parent+"."+f.key, ".") }

func compareFields(a, b unknownField) int { return cmp.Compare(a.path(), b.path()) }

func paths(fields []unknownField) []string {
	var found []string
	for _, field := range fields {
		found = append(found, field.path())
	}
	return found
}

// within reports whether the key is at any depth below a field with one of the names.
func (f unknownField) within(names ...string) bool {
	steps := strings.FieldsFunc(f.parent, func(r rune) bool { return r == '.' || r == '[' })
	return slices.ContainsFunc(steps, func(step string) bool { return slices.Contains(names, step) })
}

// resemblesAny reports whether the key is one of the names, misplaced or misspelt.
func (f unknownField) resemblesAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return resembles(f.key, name) })
}

// meant returns the field of its mapping that the key is a misspelling of, or "".
func (f unknownField) meant() string {
	if f.siblings == nil {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(f.siblings.fields)) {
		if resembles(f.key, name) {
			return name
		}
	}
	return ""
}

var wordSeparators = strings.NewReplacer("-", "", "_", "")

// resembles reports whether key is name but for case, separators and one slip:
// a letter that is added, missing, wrong or swapped with the next.
func resembles(key, name string) bool {
	a, b := strings.ToLower(wordSeparators.Replace(key)), strings.ToLower(name)
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

// limitFields are those without which an object may do or reach more.
var limitFields = []string{
	"allowPrivilegeEscalation", "appArmorProfile", "automountServiceAccountToken", "capabilities", "hostUsers", "limits",
	"loadBalancerSourceRanges", "matchExpressions", "matchLabels", "nodeAffinity", "nodeSelector", "readOnly",
	"readOnlyRootFilesystem", "resourceNames", "resources", "runAsGroup", "runAsNonRoot", "runAsUser", "runtimeClassName",
	"seccompProfile", "securityContext", "sizeLimit", "subPath",
}

// policyKinds exist only to set limits, as do those of admissionGroup.
var policyKinds = []string{"LimitRange", "NetworkPolicy", "PodDisruptionBudget", "ResourceQuota"}

// droppedLimits returns the unknown fields that m would be less restricted
// without. Vendors ship many others, which no cluster has ever acted on.
func (m *manifest) droppedLimits(unknown []unknownField) []unknownField {
	if m.kind() == kindCRD {
		return nil // A schema's properties may have any name.
	}
	isPolicy := m.kind().Group == admissionGroup || slices.Contains(policyKinds, m.GetKind())
	var limits []unknownField
	for _, field := range unknown {
		switch {
		case field.resemblesAny(limitFields...),
			field.within("securityContext", "resources"),
			m.kind().Group == rbacGroup && field.within("rules", "aggregationRule", "subjects"),
			isPolicy && !field.within("metadata"):
			limits = append(limits, field)
		}
	}
	return limits
}

// The fields of a ClusterServiceVersion that a slip must not cost it.
var (
	apiSections   = []string{"spec.apiservicedefinitions", "spec.customresourcedefinitions"}
	csvSections   = []string{"apiservicedefinitions", "clusterPermissions", "customresourcedefinitions", "deployments", "permissions", "webhookdefinitions"}
	webhookLimits = []string{"conversionCRDs", "failurePolicy", "matchConditions", "matchPolicy", "namespaceSelector", "objectSelector", "rules", "scope"}
)

// checkUnknown judges the fields that the csv type lacks, and the other keys of its deployments.
func (c *csv) checkUnknown(unknown []unknownField, deployments []tree) (warnings []string) {
	const strategy = "spec.install.spec"
	for i, entry := range deployments {
		for _, key := range slices.Sorted(maps.Keys(entry)) {
			if key != "name" && key != "label" && key != "spec" && !isEmpty(entry[key]) {
				unknown = append(unknown, unknownField{parent: fmt.Sprintf("%s.deployments[%d]", strategy, i), key: key})
			}
		}
	}
	var limits, others []unknownField
	for _, field := range unknown {
		switch {
		case field.path() == strategy+".deployments":
		case field.within("permissions", "clusterPermissions", "rules", "objectSelector"),
			field.within("webhookdefinitions") && field.resemblesAny(webhookLimits...),
			field.within("deployments") && field.resemblesAny(limitFields...),
			slices.Contains(apiSections, field.parent) && field.resemblesAny("owned", "required"),
			field.resemblesAny(csvSections...):
			limits = append(limits, field)
		case field.within("install", "webhookdefinitions"):
			others = append(others, field)
		}
	}
	if len(limits) > 0 {
		c.refusal = c.errorf("%s", describeDropped(limits))
	}
	if left := paths(append(limits, others...)); len(left) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: left out unknown fields: %s", c.file, some(left)))
	}
	return warnings
}

func describeDropped(fields []unknownField) string {
	described := paths(fields)
	for i, field := range fields {
		if meant := field.meant(); meant != "" {
			described[i] += " (is " + meant + " meant?)"
		}
	}
	return fmt.Sprintf("there is no such field: %s. Leaving it out would drop what it asks for: correct it, or remove it", some(described))
}
