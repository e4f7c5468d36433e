package policyfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	kubeyaml "sigs.k8s.io/yaml"

	"weir.dev/weir/config/crd"
)

// policySchema is the CRD's schema, with what the API server adds to it.
var policySchema = sync.OnceValue(func() *spec.Schema {
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	if err := kubeyaml.Unmarshal(crd.RateLimitPolicy, &definition); err != nil {
		panic(fmt.Errorf("the embedded CRD is broken: %w", err))
	}
	schema := typeIntOrString(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)
	delete(schema.Properties, "status")
	schema.Properties["metadata"] = metadataSchema()
	return &schema
})

func typeIntOrString(schema spec.Schema) spec.Schema {
	if either, _ := schema.Extensions.GetBool("x-kubernetes-int-or-string"); either {
		schema.Type = spec.StringOrArray{"integer", "string"}
	}
	for name, property := range schema.Properties {
		schema.Properties[name] = typeIntOrString(property)
	}
	if schema.Items != nil {
		*schema.Items.Schema = typeIntOrString(*schema.Items.Schema)
	}
	return schema
}

// metadataSchema types the fields that people write, and leaves the rest to the JSON decoder.
func metadataSchema() spec.Schema {
	properties := map[string]spec.Schema{}
	for name := range (metav1.ObjectMeta{}).SwaggerDoc() {
		properties[name] = spec.Schema{}
	}
	delete(properties, "")
	text := spec.StringProperty()
	properties["name"], properties["namespace"] = *text, *text
	properties["labels"], properties["annotations"] = *spec.MapProperty(text), *spec.MapProperty(text)
	return *new(spec.Schema).Typed("object", "").WithProperties(properties)
}

// schemaCheck runs the API server's validator, without the wrapper that would link in CEL and client-go.
type schemaCheck struct {
	errs field.ErrorList
	// fields holds all that the schema knows of in the object, missing ones too, by dotted path.
	fields map[string]knownField
	// misspelt fields are not reported a second time as missing.
	misspelt map[string]bool
}

type knownField struct {
	path   *field.Path
	schema *spec.Schema
	value  any
}

func checkSchema(object map[string]any) field.ErrorList {
	c := schemaCheck{fields: map[string]knownField{}, misspelt: map[string]bool{}}
	c.prune(nil, policySchema(), object)
	result := validate.NewSchemaValidator(policySchema(), nil, "", strfmt.Default).Validate(object)
	explained := map[string]bool{}
	for _, err := range result.Errors {
		var violation *openapierrors.Validation
		if !errors.As(err, &violation) {
			continue
		}
		name := dotted.Replace(strings.TrimPrefix(violation.Name, "."))
		if known, found := c.fields[name]; found && !explained[name] && !c.misspelt[name] {
			explained[name] = true
			c.errs = append(c.errs, known.explain(violation))
		}
	}
	if len(c.errs) == 0 && !result.IsValid() {
		return field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, errors.Join(result.Errors...).Error())}
	}
	slices.SortStableFunc(c.errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return c.errs
}

// prune drops null fields as the API server does, and reports unknown ones as kubectl has it do.
func (c *schemaCheck) prune(at *field.Path, schema *spec.Schema, value any) {
	c.fields[dotted.Replace(at.String())] = knownField{at, schema, value}
	switch value := value.(type) {
	case []any:
		if schema.Items != nil {
			for i, item := range value {
				c.prune(at.Index(i), schema.Items.Schema, item)
			}
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if _, known := schema.Properties[name]; !known && len(schema.Properties) > 0 {
				c.unknown(at, schema, name)
			} else if value[name] == nil {
				delete(value, name)
			} else if schema.AdditionalProperties != nil {
				c.prune(at.Key(name), schema.AdditionalProperties.Schema, value[name])
			}
		}
		// Missing fields are visited too, so that a required one can be explained.
		for name, property := range schema.Properties {
			c.prune(at.Child(name), &property, value[name])
		}
	}
}

func (c *schemaCheck) unknown(parent *field.Path, schema *spec.Schema, name string) {
	known := slices.Sorted(maps.Keys(schema.Properties))
	fix := "remove it; the fields here are " + strings.Join(known, ", ")
	homes := homesOf(name, "", policySchema())
	if meant := nearest(name, known); meant != "" {
		fix = didYouMean(meant)
		c.misspelt[dotted.Replace(parent.Child(meant).String())] = true
	} else if len(homes) > 0 {
		fix = "it belongs in " + strings.Join(homes, " or ") + ": move it, or correct its indentation"
	}
	c.errs = append(c.errs, field.Forbidden(parent.Child(name), "unknown field: "+fix))
}

// homesOf lists the objects of the schema that have a field of this name.
func homesOf(name, at string, schema *spec.Schema) (homes []string) {
	if schema.Items != nil {
		return homesOf(name, at+"[]", schema.Items.Schema)
	}
	for _, child := range slices.Sorted(maps.Keys(schema.Properties)) {
		if child == name && at == "" {
			homes = append(homes, "the top level")
		} else if child == name {
			homes = append(homes, at[1:])
		}
		homes = append(homes, homesOf(name, at+"."+child, new(schema.Properties[child]))...)
	}
	return homes
}
