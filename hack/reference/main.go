// Reference writes the policy reference and the JSON schema for editors, both from the CRD.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const preface = `# Policy reference

<!-- Written by 'make generate' from api/v1alpha1; do not edit. -->

Every field of a RateLimitPolicy. [Policies](policy.md) says how they work together.
`

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	text, err := os.ReadFile("config/crd/weir.dev_ratelimitpolicies.yaml")
	if err != nil {
		return err
	}
	var crd apiextensions.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	page := preface + section("spec", root.Properties["spec"])
	root.Schema = "http://json-schema.org/draft-04/schema#"
	schema, err := json.MarshalIndent(strict(*root), "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("docs/reference.md", []byte(page), 0o600),
		os.WriteFile("config/schema/ratelimitpolicy.json", append(schema, '\n'), 0o600),
	)
}

// section describes an object's fields, and then those of the objects within it.
func section(path string, object apiextensions.JSONSchemaProps) string {
	var table, within strings.Builder
	fmt.Fprintf(&table, "\n## %s\n\n| Field | Type | Meaning |\n|---|---|---|\n", path)
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		item, suffix := field, ""
		if field.Items != nil {
			item, suffix = *field.Items.Schema, "[]"
		}
		kind := []string{item.Type + suffix}
		if item.XIntOrString {
			kind[0] = "(integer or string)" + suffix
		}
		for _, value := range item.Enum {
			kind = append(kind, "`"+strings.Trim(string(value.Raw), `"`)+"`")
		}
		if field.MaxItems != nil {
			kind = append(kind, fmt.Sprintf("at most %d", *field.MaxItems))
		}
		if slices.Contains(object.Required, name) {
			kind = append(kind, "required")
		}
		meaning := strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;").Replace(strings.Join(strings.Fields(field.Description), " "))
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", name, strings.Join(kind, ", "), meaning)
		if len(item.Properties) > 0 {
			within.WriteString(section(path+"."+name+suffix, item))
		}
	}
	return table.String() + within.String()
}

// strict has an editor mark a misspelt field, as kubectl would.
func strict(schema apiextensions.JSONSchemaProps) apiextensions.JSONSchemaProps {
	if len(schema.Properties) > 0 {
		schema.AdditionalProperties = &apiextensions.JSONSchemaPropsOrBool{Allows: false}
	}
	for name, field := range schema.Properties {
		schema.Properties[name] = strict(field)
	}
	if schema.Items != nil {
		*schema.Items.Schema = strict(*schema.Items.Schema)
	}
	return schema
}
