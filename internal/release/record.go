package release

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// recordFormat is the version of a Record's format.
const recordFormat = 1

// Record is what an applied object says of the bundle that it came from. It
// outlives the Operator, its status, and an uninstall that keeps data.
type Record struct {
	Format int `json:"format"`
	v1alpha1.BundleFacts
	// Origin is how its Operator came to that catalog, where that is known.
	Origin *v1alpha1.Origin `json:"origin,omitempty"`
}

// NewRecord returns the record of a bundle. facts may be nil, and the record is then too.
func NewRecord(facts *v1alpha1.BundleFacts, digest string) *Record {
	if facts == nil {
		return nil
	}
	r := &Record{Format: recordFormat, BundleFacts: *facts}
	r.Digest, r.Properties = digest, nil
	return r
}

// ParseRecord reads the value of a RecordAnnotation. It is nil if that is no record.
func ParseRecord(text string) *Record {
	r := &Record{}
	if json.Unmarshal([]byte(text), r) != nil || r.Format == 0 {
		return nil
	}
	return r
}

// String returns the value of a RecordAnnotation, or "" for a nil record.
func (r *Record) String() string {
	if r == nil {
		return ""
	}
	text, _ := json.Marshal(r) // It holds only strings and a number.
	return string(text)
}

// RecordAnnotation is the key of a package's Record. Each package has its own,
// since two can share an object.
func RecordAnnotation(pkg string) string {
	if key := v1alpha1.RecordAnnotationPrefix + pkg; len(validation.IsQualifiedName(key)) == 0 {
		return key
	}
	return v1alpha1.RecordAnnotationPrefix + shorthash.Of([]byte(pkg))
}
