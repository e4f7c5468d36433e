package policyfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
)

// object takes one decoded value: a policy, a list of objects, or an object of another kind.
func (r *reader) object(value any, at place) {
	object, isObject := value.(map[string]any)
	if !isObject {
		r.faults = append(r.faults, Fault{File: at.file, Line: at.lineOf(""),
			Message: "this is no Kubernetes object: write fields such as apiVersion and kind, with --- between objects"})
		return
	}
	// A missing --- merges two objects, and must not hide a policy behind the other's kind.
	repeated := at.repeatedKeys(at.node, nil)
	for _, err := range repeated {
		if err.Field == "kind" {
			r.report(at, err)
			return
		}
	}
	apiVersion, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	items, hasItems := object["items"].([]any)
	switch {
	case hasItems && strings.HasSuffix(kind, "List"):
		for i, item := range items {
			r.object(item, at.within(fmt.Sprintf("items[%d]", i)))
		}
	case isForeign(apiVersion, kind):
		r.skipped++
	case len(repeated) > 0:
		r.report(at, repeated...)
	default:
		if policy, errs := decode(object, apiVersion, kind); len(errs) > 0 {
			r.report(at, errs...)
		} else {
			r.add(policy, at)
		}
	}
}

// isForeign tells another kind of object from a policy whose apiVersion or kind is misspelt.
// Other projects have a RateLimitPolicy too, in groups of their own.
func isForeign(apiVersion, kind string) bool {
	group, _, _ := strings.Cut(strings.ToLower(apiVersion), "/")
	ourGroup := group == "weir" || strings.HasPrefix(group, "weir.") || nearest(group, []string{v1alpha1.GroupVersion.Group}) != ""
	ourKind := nearest(kind, []string{v1alpha1.Kind}) != ""
	return kind != "" && !ourGroup && (!ourKind || strings.Contains(group, "."))
}

func decode(object map[string]any, apiVersion, kind string) (policy v1alpha1.RateLimitPolicy, errs field.ErrorList) {
	errs = append(expect("apiVersion", apiVersion, v1alpha1.GroupVersion.String()), expect("kind", kind, v1alpha1.Kind)...)
	if len(errs) > 0 {
		return policy, errs
	}
	delete(object, "status") // As the API server does on create.
	if errs = checkSchema(object); len(errs) > 0 {
		return policy, errs
	}
	metadata := field.NewPath("metadata")
	text, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(text, &policy)
	}
	if err != nil {
		return policy, field.ErrorList{field.Invalid(metadata, field.OmitValueType{}, err.Error()+"; correct or remove that field")}
	}
	if policy.Name == "" {
		return policy, field.ErrorList{field.Required(metadata.Child("name"), "name the policy, in lower-case letters, digits and -")}
	}
	policy.Namespace = cmp.Or(policy.Namespace, metav1.NamespaceDefault)
	return policy, validation.ValidateObjectMeta(&policy.ObjectMeta, true, validation.NameIsDNSSubdomain, metadata)
}

func expect(name, got, want string) field.ErrorList {
	switch got {
	case want:
		return nil
	case "":
		return field.ErrorList{field.Required(field.NewPath(name), fmt.Sprintf("a policy has %s: %s", name, want))}
	default:
		return field.ErrorList{field.Invalid(field.NewPath(name), got, didYouMean(want))}
	}
}
