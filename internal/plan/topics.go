package plan

import (
	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

// Topic is something that a decision read, and so a reason to decide again when it changes.
type Topic string

const (
	// AllCatalogs is which Catalogs there are, how they rank, and whether each has content.
	AllCatalogs Topic = "catalogs"
	// AnyContent is all content of all catalogs. An explanation may draw on any of it.
	AnyContent Topic = "content"
	// DefaultsTopic is the cluster's defaults.
	DefaultsTopic Topic = "defaults"
	// TurnTopic is how they stand on the Operator that was last given a change.
	TurnTopic Topic = "turn"
	// AnyPoll is the end of a poll of any catalog, whatever it found.
	AnyPoll Topic = "polls"
)

// PackageTopic is a package's content in every catalog, and its Operators.
func PackageTopic(name string) Topic { return Topic("package " + name) }

// GroupTopic is which kinds of an API group the cluster serves.
func GroupTopic(group string) Topic { return Topic("group " + group) }

// apiTopic is who provides a kind, in catalogs and among Operators.
func apiTopic(group, kind string) Topic { return Topic("api " + apiKey(group, kind)) }

func apiKey(group, kind string) string { return kind + "." + group }

// bundleDeploymentTopics are those that a change of bd touches.
func bundleDeploymentTopics(bd *v1alpha1.BundleDeployment) []Topic {
	if bd.Spec.Bundle == nil {
		return nil
	}
	topics := []Topic{PackageTopic(bd.Spec.Bundle.Package)}
	for _, api := range providedAPIs(bd) {
		topics = append(topics, apiTopic(api.Group, api.Kind))
	}
	return topics
}

// ContentTopics are those that differ between two contents of one catalog.
func ContentTopics(before, after *catalog.Index) []Topic {
	changed := catalog.Changed(before, after)
	if len(changed) == 0 {
		return nil
	}
	topics := []Topic{AnyContent}
	for _, name := range changed {
		topics = append(topics, PackageTopic(name))
		if pkg := after.Package(name); pkg != nil {
			for _, b := range pkg.Bundles {
				for _, api := range b.Provides {
					topics = append(topics, apiTopic(api.Group, api.Kind))
				}
			}
		}
	}
	return topics
}
