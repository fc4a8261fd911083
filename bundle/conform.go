package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// conformer fits a tree to the Go type of its kind. Vendors test their
// manifests with clients that forgive unknown fields, repeated list entries and
// unquoted numbers; server-side apply forgives none of them.
type conformer struct {
	path []string
	// private keeps values out of the problems.
	private bool
	// unknown and blank are the unknown fields that were left out, with a value and with none.
	unknown, blank []unknownField
	// repeated holds the paths of the list entries that were left out.
	repeated []string
	problems []string
}

// conform changes t in place.
func conform(t tree, goType reflect.Type) (*conformer, error) {
	return (&conformer{}).run(t, goType)
}

func (c *conformer) run(t tree, goType reflect.Type) (*conformer, error) {
	c.value(t, goType)
	slices.SortFunc(c.unknown, compareFields)
	slices.SortFunc(c.blank, compareFields)
	slices.Sort(c.repeated)
	if len(c.problems) > 0 {
		return nil, errors.New(slices.Min(c.problems))
	}
	return c, nil
}

// conformInto fills a struct from the fields of t that it knows. It drops the others from t, and returns them.
func conformInto[T any](t tree, into *T) ([]unknownField, error) {
	changes, err := conform(t, reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return changes.unknown, decode(t, into)
}

func (c *conformer) where() string {
	return strings.ReplaceAll(strings.Join(c.path, "."), ".[", "[")
}

func (c *conformer) refuse(value any, wanted string) any {
	got := "a mapping"
	if s, ok := spelling(value); ok && c.private {
		got = "the value given"
	} else if ok {
		got = fmt.Sprintf("%.40q", s)
	} else if _, ok := value.([]any); ok {
		got = "a list"
	}
	c.problems = append(c.problems, fmt.Sprintf("%s must be %s, not %s", c.where(), wanted, got))
	return nil
}

func (c *conformer) child(step string, value any, goType reflect.Type) any {
	c.path = append(c.path, step)
	value = c.value(value, goType)
	c.path = c.path[:len(c.path)-1]
	return value
}

// value returns what value becomes. A null becomes the type's zero, as in Go's JSON.
func (c *conformer) value(value any, goType reflect.Type) any {
	switch goType.Kind() {
	case reflect.Pointer:
		return c.value(value, goType.Elem())
	case reflect.Interface:
		return value
	case reflect.Struct:
		if info := infoOf(goType); !info.custom {
			return c.object(value, info)
		}
		return c.custom(value, goType)
	case reflect.Map:
		mapping := c.mapping(value)
		for key, item := range mapping {
			mapping[key] = c.child(key, item, goType.Elem())
		}
		return mapping
	case reflect.Slice:
		if goType.Elem().Kind() == reflect.Uint8 {
			return c.scalar(value, reflect.TypeFor[string]())
		}
		items, ok := value.([]any)
		if !ok && !isEmpty(value) {
			return c.refuse(value, "a list")
		}
		for i, item := range items {
			items[i] = c.child("["+strconv.Itoa(i)+"]", item, goType.Elem())
		}
		return append([]any{}, items...)
	default:
		return c.scalar(value, goType)
	}
}

func (c *conformer) mapping(value any) tree {
	mapping, ok := value.(tree)
	if ok {
		return mapping
	}
	if !isEmpty(value) {
		c.refuse(value, "a mapping")
	}
	return tree{}
}

func (c *conformer) object(value any, info *structInfo) tree {
	object := c.mapping(value)
	if info.schema && object["type"] == "string" {
		quoteSchemaValues(object)
	}
	for key, item := range object {
		field, known := info.fields[key]
		if !known && !isEmpty(item) {
			c.unknown = append(c.unknown, unknownField{parent: c.where(), key: key, siblings: info})
		} else if !known {
			c.blank = append(c.blank, unknownField{parent: c.where(), key: key, siblings: info})
		}
		if !known || item == nil {
			delete(object, key)
			continue
		}
		item = c.child(key, item, field.goType)
		if items, ok := item.([]any); ok && field.listKey != "" {
			item = c.distinct(items, key, field.listKey)
		}
		object[key] = item
		if item == nil || field.omitZero && isZero(item) {
			delete(object, key)
		}
	}
	return object
}

// quoteSchemaValues makes strings of the values that a string's schema names: enum: [on, off].
func quoteSchemaValues(schema tree) {
	if s, ok := spelling(schema["default"]); ok {
		schema["default"] = s
	}
	values := list(schema, "enum")
	for i, value := range values {
		if s, ok := spelling(value); ok {
			values[i] = s
		}
	}
}

// distinct keeps the last of the entries that share a key, as the kubelet does with variables.
func (c *conformer) distinct(items []any, field, key string) []any {
	kept := make([]any, 0, len(items))
	places := map[string]int{}
	for _, item := range items {
		entry, _ := item.(tree)
		if len(entry) == 0 {
			continue
		}
		id := text(entry, key)
		// Ports and spread constraints have a second key.
		if second := text(entry, "protocol") + text(entry, "whenUnsatisfiable"); second != "" && second != "TCP" {
			id += "/" + second
		}
		if place, seen := places[id]; seen {
			where := fmt.Sprintf("%s[%s]", strings.TrimPrefix(c.where()+"."+field, "."), id)
			if entry["image"] != nil || entry["clientConfig"] != nil {
				c.problems = append(c.problems, where+" is there twice: give each its own name")
			}
			c.repeated = append(c.repeated, where)
			// A variable must stay behind those that it refers to, and ahead of those that refer to it.
			if !strings.Contains(text(entry, "value"), "$(") {
				kept[place] = entry
				continue
			}
			kept[place] = nil
		}
		places[id] = len(kept)
		kept = append(kept, entry)
	}
	return slices.DeleteFunc(kept, func(item any) bool { return item == nil })
}

func (c *conformer) scalar(value any, goType reflect.Type) any {
	written, single := spelling(value)
	if goType.Kind() == reflect.String {
		if !single && value != nil {
			return c.refuse(value, "text")
		}
		return written
	}
	value = plain(value)
	switch goType.Kind() {
	case reflect.Bool:
		if b, ok := value.(bool); ok {
			return b
		}
		if b, err := strconv.ParseBool(written); err == nil {
			return b
		}
		return c.refuse(value, "true or false")
	case reflect.Float32, reflect.Float64:
		switch value.(type) {
		case int64, float64:
			return value
		}
		return c.refuse(value, "a number")
	default:
		n, err := strconv.ParseInt(fmt.Sprint(value), 10, goType.Bits())
		if err != nil {
			return c.refuse(value, fmt.Sprintf("a whole number of %d bits", goType.Bits()))
		}
		return n
	}
}

// custom handles the structs that decode themselves.
func (c *conformer) custom(value any, goType reflect.Type) any {
	written, single := spelling(value)
	switch goType {
	case reflect.TypeFor[intstr.IntOrString]():
		if n, err := strconv.ParseInt(written, 10, 32); err == nil {
			return n
		}
		if !single {
			return c.refuse(value, "a number or a name")
		}
		return written
	case reflect.TypeFor[resource.Quantity]():
		if value == nil {
			return "0"
		}
		// An exponent of many digits takes ParseQuantity minutes.
		if _, exponent, _ := strings.Cut(strings.ToLower(written), "e"); len(exponent) <= 3 && len(written) <= 64 {
			if quantity, err := resource.ParseQuantity(strings.TrimSpace(written)); err == nil {
				return quantity.String()
			}
		}
		return c.refuse(value, "a quantity such as 100m or 64Mi")
	case reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrArray](), reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrBool](),
		reflect.TypeFor[apiextensionsv1beta1.JSONSchemaPropsOrArray](), reflect.TypeFor[apiextensionsv1beta1.JSONSchemaPropsOrBool]():
		if _, ok := value.(tree); ok {
			schema, _ := goType.FieldByName("Schema")
			return c.value(value, schema.Type)
		}
	}
	return plain(value)
}

// plain reads a value of no known type as kubectl would, and drops its null fields.
func plain(value any) any {
	switch v := value.(type) {
	case yamldoc.Scalar:
		return v.Value
	case []any:
		for i, item := range v {
			v[i] = plain(item)
		}
	case tree:
		for key, item := range v {
			v[key] = plain(item)
			if item == nil {
				delete(v, key)
			}
		}
	}
	return value
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case tree:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == ""
}

func isZero(value any) bool { return isEmpty(value) || value == false || value == int64(0) }

type structInfo struct {
	fields map[string]fieldInfo
	// custom is set for a type that decodes itself, and schema for an OpenAPI schema.
	custom, schema bool
}

type fieldInfo struct {
	goType  reflect.Type
	listKey string
	// omitZero is set where a zero means the same as no value. The server
	// drops or defaults such a zero, which would look like drift for ever.
	omitZero bool
}

var structInfos sync.Map

func infoOf(goType reflect.Type) *structInfo {
	cached, _ := structInfos.Load(goType)
	if info, ok := cached.(*structInfo); ok {
		return info
	}
	info := &structInfo{
		fields: map[string]fieldInfo{},
		custom: reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()),
		schema: goType.Name() == "JSONSchemaProps",
	}
	info.addFields(goType)
	structInfos.Store(goType, info)
	return info
}

func (info *structInfo) addFields(goType reflect.Type) {
	for field := range goType.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		kind := field.Type.Kind()
		if name == "" && field.Anonymous && kind == reflect.Struct {
			info.addFields(field.Type)
		} else if name != "" {
			zeroIsAbsent := kind != reflect.Pointer && kind != reflect.Struct || field.Type == reflect.TypeFor[intstr.IntOrString]()
			entry := fieldInfo{goType: field.Type, omitZero: zeroIsAbsent && strings.Contains(options, "omitempty")}
			// A schema's rules have a merge key, yet the server takes the whole schema as one value.
			if !info.schema {
				entry.listKey = field.Tag.Get("patchMergeKey")
			}
			info.fields[name] = entry
		}
	}
}
