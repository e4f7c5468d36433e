// Package policyfile reads policies from YAML and JSON files, and gives the verdict that a
// cluster would, with no cluster: the CRD's schema, the rules for metadata, then compile.
// It cannot know whether a Service or its ports exist.
package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/compile"
	"weir.dev/weir/internal/snapshot"
)

// Set is the content of files that have no fault.
type Set struct {
	Policies []v1alpha1.RateLimitPolicy
	// Services has a snapshot of each Service that the policies target, by namespace and name.
	Services []snapshot.Service
	// Skipped counts the Kubernetes objects of other kinds.
	Skipped int
}

// located is a policy, and where it was written.
type located struct {
	policy v1alpha1.RateLimitPolicy
	place  place
}

// Load reads and compiles files and directories.
func Load(paths []string) (*Set, error) {
	names, err := Expand(paths)
	if err != nil {
		return nil, err
	}
	files := make([]File, len(names))
	for i, name := range names {
		if files[i], err = Read(name); err != nil {
			return nil, err
		}
	}
	return Parse(files...)
}

// Parse compiles the files' policies together. Its error is Faults if the files hold mistakes.
func Parse(files ...File) (*Set, error) {
	r := reader{namespaces: map[string]map[string]located{}}
	for _, file := range files {
		r.file(file)
	}
	set := &Set{Skipped: r.skipped}
	for _, namespace := range slices.Sorted(maps.Keys(r.namespaces)) {
		r.compile(r.namespaces[namespace], set)
	}
	if len(r.faults) > 0 {
		slices.SortStableFunc(r.faults, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
		return nil, r.faults
	}
	if len(set.Policies) == 0 {
		return nil, fmt.Errorf("%w: name a file with an object of apiVersion %s and kind %s", errNoPolicy, v1alpha1.GroupVersion, v1alpha1.Kind)
	}
	return set, nil
}

// errNoPolicy is for files that hold no policy, since a check of nothing must not pass.
var errNoPolicy = errors.New("found no policy")

// reader gathers the policies and faults of several files.
type reader struct {
	namespaces map[string]map[string]located
	skipped    int
	faults     Faults
}

func (r *reader) report(at place, errs ...*field.Error) {
	for _, err := range errs {
		r.faults = append(r.faults, Fault{File: at.file, Line: at.lineOf(err.Field), Field: err.Field, Message: err.ErrorBody()})
	}
}

func (r *reader) add(policy v1alpha1.RateLimitPolicy, at place) {
	if first, taken := r.namespaces[policy.Namespace][policy.Name]; taken {
		r.report(at, field.Invalid(field.NewPath("metadata", "name"), policy.Name, fmt.Sprintf(
			"it would replace the policy of that name at %s:%d: give each its own", first.place.file, first.place.lineOf("metadata.name"))))
		return
	}
	if r.namespaces[policy.Namespace] == nil {
		r.namespaces[policy.Namespace] = map[string]located{}
	}
	r.namespaces[policy.Namespace][policy.Name] = located{policy, at}
}

// compile adds one namespace to set, taking it that every target exists.
func (r *reader) compile(namespace map[string]located, set *Set) {
	var policies []v1alpha1.RateLimitPolicy
	var targets []compile.Target
	for _, name := range slices.Sorted(maps.Keys(namespace)) {
		policy := namespace[name].policy
		policies = append(policies, policy)
		for _, ref := range policy.Spec.TargetRefs {
			targets = append(targets, compile.Target{Name: ref.Name})
		}
	}
	services, faults := compile.Namespace(policies, targets, nil)
	for _, policy := range policies {
		r.report(namespace[policy.Name].place, faults[policy.Name].Errors...)
	}
	set.Policies = append(set.Policies, policies...)
	set.Services = append(set.Services, services...)
}
