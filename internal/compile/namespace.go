// Package compile turns policies into snapshots, or into errors that name the field and
// the fix. It is pure, and serves the operator, the webhook and policy files alike. It
// assumes that the CRD's schema has passed, and repeats none of its rules.
package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

// Target is a Service that policies may name. With no Ports, a policy covers every port.
type Target struct {
	Name     string
	Selector map[string]string
	Ports    []TargetPort
}

// TargetPort is a TCP port of a Service, and the container port behind it.
type TargetPort struct {
	Name string
	Port snapshot.Port
}

// Fault says why a policy is not accepted.
type Fault struct {
	Reason string
	Errors field.ErrorList
}

// Validate applies every rule that a policy can break by itself.
func Validate(policy *v1alpha1.RateLimitPolicy) field.ErrorList {
	_, errs := compilePolicy(policy, "")
	return errs
}

// Namespace compiles the policies of one namespace into a snapshot for each Service that
// they target, sorted by name. A policy that is invalid or in conflict keeps the version
// that it has in previous. One that lacks a target still applies to its others. Faults
// are keyed by the policy's name.
func Namespace(policies []v1alpha1.RateLimitPolicy, targets []Target, previous []snapshot.Service) ([]snapshot.Service, map[string]Fault) {
	byName := make(map[string]Target, len(targets))
	for _, target := range targets {
		byName[target.Name] = target
	}
	services := map[string]snapshot.Service{}
	add := func(namespace, name string, policy snapshot.Policy) {
		if target, exists := byName[name]; exists {
			services[name] = snapshot.Service{
				Version: snapshot.Version, Namespace: namespace, Name: name, Selector: target.Selector,
				Policies: append(services[name].Policies, policy),
			}
		}
	}

	faults := map[string]Fault{}
	buckets := bucketClaims{}
	for _, policy := range slices.SortedFunc(slices.Values(policies), olderFirst) {
		if fault, refused := admit(&policy, buckets); refused {
			faults[policy.Name] = fault
			for _, service := range previous {
				if i := slices.IndexFunc(service.Policies, func(kept snapshot.Policy) bool {
					return kept.Name == policy.Name && kept.UID == string(policy.UID)
				}); i >= 0 {
					add(policy.Namespace, service.Name, withOwnLimits(service.Policies[i]))
				}
			}
			continue
		}
		ports, missing := resolveTargets(&policy, byName)
		if len(missing) > 0 {
			faults[policy.Name] = Fault{v1alpha1.ReasonTargetNotFound, missing}
		}
		for service := range ports {
			compiled, _ := compilePolicy(&policy, service)
			compiled.Ports = ports[service]
			add(policy.Namespace, service, compiled)
		}
	}
	sorted := slices.SortedFunc(maps.Values(services), func(a, b snapshot.Service) int { return cmp.Compare(a.Name, b.Name) })
	sizeLeasePools(sorted)
	return sorted, faults
}

func olderFirst(a, b v1alpha1.RateLimitPolicy) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// admit checks a policy, and records its buckets if it passes.
func admit(policy *v1alpha1.RateLimitPolicy, buckets bucketClaims) (fault Fault, refused bool) {
	if errs := Validate(policy); len(errs) > 0 {
		return Fault{v1alpha1.ReasonInvalid, errs}, true
	}
	if errs := buckets.claim(policy); len(errs) > 0 {
		return Fault{v1alpha1.ReasonConflict, errs}, true
	}
	return Fault{}, false
}

// resolveTargets returns the container ports that the policy covers on each Service that exists.
func resolveTargets(policy *v1alpha1.RateLimitPolicy, targets map[string]Target) (map[string][]snapshot.Port, field.ErrorList) {
	covered := map[string][]snapshot.Port{}
	var errs field.ErrorList
	for i, ref := range policy.Spec.TargetRefs {
		at := specPath.Child("targetRefs").Index(i)
		target, exists := targets[ref.Name]
		if !exists {
			errs = append(errs, field.Invalid(at.Child("name"), ref.Name,
				fmt.Sprintf("namespace %s has no such Service with a TCP port: create it, or correct the name", policy.Namespace)))
			continue
		}
		ports := covered[ref.Name]
		var names []string
		for _, port := range target.Ports {
			names = append(names, port.Name)
			if (ref.SectionName == "" || ref.SectionName == port.Name) && !slices.Contains(ports, port.Port) {
				ports = append(ports, port.Port)
			}
		}
		if ref.SectionName != "" && len(names) > 0 && !slices.Contains(names, ref.SectionName) {
			errs = append(errs, field.Invalid(at.Child("sectionName"), ref.SectionName,
				fmt.Sprintf("Service %s has no TCP port of that name: use one of [%s], or remove sectionName to cover all", ref.Name, strings.Join(names, " "))))
			continue
		}
		covered[ref.Name] = ports
	}
	return covered, errs
}
