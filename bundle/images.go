package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// ImagePlace is a field that holds an image. Its path gives an entry of a list
// by name, so that it is the same place in two versions of a bundle.
type ImagePlace struct {
	kind       schema.GroupKind
	name, path string
}

// MarshalText makes it a key of a JSON object.
func (p ImagePlace) MarshalText() ([]byte, error) {
	return json.Marshal([]string{p.kind.Group, p.kind.Kind, p.name, p.path})
}

// UnmarshalText reads what MarshalText returned.
func (p *ImagePlace) UnmarshalText(text []byte) error {
	return json.Unmarshal(text, &[]*string{&p.kind.Group, &p.kind.Kind, &p.name, &p.path})
}

// override is an image that a patch with no versions has set.
type override struct {
	patch int
	image string
}

// namesImage recognizes the variables that tell an operator the images of what it runs.
func namesImage(variable tree) bool {
	return strings.HasPrefix(text(variable, "name"), "RELATED_IMAGE_")
}

// holdsImage also takes OPERAND_IMAGE and its like, which no mirror rewrites.
func holdsImage(variable tree) bool {
	return namesImage(variable) || strings.HasSuffix(text(variable, "name"), "IMAGE")
}

// maxImagePath is how far into an object images are looked for. The path of each repeats the names above it.
const maxImagePath = 512

// imagesOf finds images by the names of their fields, so in custom resources too.
func imagesOf(m *manifest) map[ImagePlace]string {
	images := map[ImagePlace]string{}
	if m.kind() == kindCRD {
		return images
	}
	var visit func(where string, t tree)
	visit = func(where string, t tree) {
		if len(where) > maxImagePath {
			return
		}
		for key, value := range t {
			field := strings.TrimPrefix(where+"."+key, ".")
			isImage := key == "image" || key == "value" && holdsImage(t) || key == "reference" && strings.HasSuffix(where, ".image")
			if image, ok := value.(string); ok && isImage && image != "" {
				images[ImagePlace{m.kind(), m.GetName(), field}] = image
			}
			if child, ok := value.(tree); ok {
				visit(field, child)
			}
			for i, entry := range each(t, key) {
				visit(fmt.Sprintf("%s[%s]", field, cmp.Or(text(entry, "name"), fmt.Sprint(i))), entry)
			}
		}
	}
	visit("", m.tree())
	return images
}

func (r *renderer) recordImages() error {
	for _, m := range r.all() {
		maps.Copy(r.shippedImages, imagesOf(m))
	}
	return nil
}

// recordOverrides notes the images that a patch has changed. Of several patches, the last counts.
func (r *renderer) recordOverrides(index int, patch v1alpha1.Patch, before, after *manifest) {
	was, is := imagesOf(before), imagesOf(after)
	for place := range was {
		if is[place] == "" {
			delete(r.overrides, place)
		}
	}
	for place, image := range is {
		switch {
		case image == was[place]:
		case hasVersions(patch):
			delete(r.overrides, place)
		default:
			r.overrides[place] = override{patch: index, image: image}
		}
	}
}

// CheckUpgrade fails if a patch with no versions sets an image that the bundle
// has changed since previous. The new version would be reported as installed,
// and what runs would be the image that was chosen for the old one.
func (r *Rendered) CheckUpgrade(previous *Rendered) error {
	places := slices.SortedFunc(maps.Keys(r.overrides), func(a, b ImagePlace) int {
		return cmp.Or(cmp.Compare(r.overrides[a].patch, r.overrides[b].patch),
			cmp.Compare(a.kind.String(), b.kind.String()), cmp.Compare(a.name, b.name), cmp.Compare(a.path, b.path))
	})
	earlier := slices.Collect(maps.Values(previous.ShippedImages))
	for _, place := range places {
		was, is := previous.ShippedImages[place], r.ShippedImages[place]
		var change string
		switch {
		case is == was || is == r.overrides[place].image:
			continue
		case is == "":
			change = "no longer has"
		case was == "" && slices.Contains(earlier, is):
			continue // The object or the container has another name, and the same image.
		default:
			change = "changes to " + is
		}
		return fmt.Errorf("%spatches[%d] sets the image at %s of %s %s, which this version %s. "+
			"Remove the patch, or set its versions: to a range that leaves this version out, or to one that includes it to keep the patch's image",
			settingsPrefix, r.overrides[place].patch, place.path, place.kind.Kind, place.name, change)
	}
	return nil
}

// HasOverrides reports whether CheckUpgrade has anything to check.
func (r *Rendered) HasOverrides() bool { return len(r.overrides) > 0 }

// imageName is an image's repository, with no registry, folder, tag or digest.
func imageName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return name
}
