package policyfile

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
)

// explain words a violation of the schema as its fix.
func (f knownField) explain(violation *openapierrors.Validation) *field.Error {
	switch violation.Code() {
	case openapierrors.RequiredFailCode:
		return field.Required(f.path, "add it. "+firstSentence(f.schema.Description))
	case openapierrors.InvalidTypeCode:
		return f.invalid(f.typeFix())
	case openapierrors.EnumFailCode:
		return f.invalid(f.enumFix())
	case openapierrors.MinFailCode:
		return f.invalid(fmt.Sprintf("use at least %.0f", *f.schema.Minimum))
	case openapierrors.MaxFailCode:
		return f.invalid(fmt.Sprintf("use at most %.0f", *f.schema.Maximum))
	case openapierrors.TooLongFailCode:
		return field.Invalid(f.path, field.OmitValueType{}, fmt.Sprintf("shorten it to %d characters", *f.schema.MaxLength))
	case openapierrors.MaxItemsFailCode, openapierrors.TooManyPropertiesCode:
		return f.invalid(fmt.Sprintf("give at most %d entries", violation.Valid))
	case openapierrors.TooShortFailCode, openapierrors.MinItemsFailCode, openapierrors.TooFewPropertiesCode:
		return field.Required(f.path, strings.TrimSpace("it is empty: fill it in. "+firstSentence(f.schema.Description)))
	default:
		return f.invalid(violation.Error())
	}
}

func (f knownField) invalid(fix string) *field.Error {
	switch f.value.(type) {
	case []any, map[string]any:
		return field.Invalid(f.path, field.OmitValueType{}, fix)
	default:
		return field.Invalid(f.path, f.value, fix)
	}
}

func (f knownField) typeFix() string {
	_, isList := f.value.([]any)
	switch types := f.schema.Type; {
	case len(f.schema.Enum) > 0:
		return f.enumFix()
	case f.value == nil:
		return "this entry is empty: fill it in, or remove it"
	case types.Contains("array"):
		return "use a list: put it in [brackets], or start each entry with -"
	case types.Contains("object") && isList:
		return "use name: value fields, not a list: remove the - or the brackets"
	case types.Contains("object"):
		return "use name: value fields. " + firstSentence(f.schema.Description)
	case types.Contains("boolean"):
		return "use true or false, with no quotes"
	case types.Contains("integer") && types.Contains("string"):
		return "use one whole number or word"
	case types.Contains("integer"):
		return "use a whole number within the field's range, with no quotes, unit or separator"
	}
	switch f.value.(type) {
	case int64, float64:
		return "use text: put it in quotes or, if it is a length of time, add a unit as in 60s"
	case bool:
		return "use text: put it in quotes, since YAML reads yes, no, on and off as true and false"
	default:
		return "use one piece of text, in quotes if it starts with { or ["
	}
}

func (f knownField) enumFix() string {
	var allowed []string
	for _, value := range f.schema.Enum {
		if value != "" {
			allowed = append(allowed, fmt.Sprint(value))
		}
	}
	if meant := nearest(fmt.Sprint(f.value), allowed); meant != "" {
		return didYouMean(meant)
	}
	return "use one of " + strings.Join(allowed, ", ")
}

func firstSentence(description string) string {
	text := strings.Join(strings.Fields(description), " ")
	if end := strings.Index(text, ". "); end >= 0 {
		return text[:end+1]
	}
	return text
}

// nearest returns the candidate that word is most likely a slip for, if any is close.
func nearest(word string, candidates []string) (best string) {
	const maxSlips = 2
	least := maxSlips + 1
	for _, candidate := range candidates {
		if len(word) > 2*len(candidate) {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		// Swapped letters count as two slips, and keep the length.
		closer := distance < least || (distance == least && best != "" && len(candidate) == len(word))
		if closer && 2*distance <= len(candidate) {
			best, least = candidate, distance
		}
	}
	return best
}

func didYouMean(meant string) string {
	return fmt.Sprintf("did you mean %q?", meant)
}
