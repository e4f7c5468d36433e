package policyfile

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// place is where an object stands in its file. Its node's lines count from its own document.
type place struct {
	file        string
	linesBefore int
	node        *yaml.Node
}

// dotted gives a[0].b[c] and a[0].b.c, which libraries write for the same field, one form.
var dotted = strings.NewReplacer("[", ".", "]", "")

// lineOf returns the line of a field or, if the file lacks it, that of its nearest parent.
func (p place) lineOf(path string) int {
	_, line := p.find(path)
	return p.linesBefore + line
}

func (p place) within(path string) place {
	p.node, _ = p.find(path)
	return p
}

func (p place) find(path string) (node *yaml.Node, line int) {
	if p.node == nil {
		return nil, 1
	}
	node, line = p.node, p.node.Line
	for rest := dotted.Replace(path) + "."; rest != ""; {
		if node.Alias != nil {
			node = node.Alias
		}
		name, label, child := step(node, rest)
		if child == nil {
			break
		}
		node, line, rest = child, label.Line, rest[len(name)+1:]
	}
	return node, line
}

// step finds the child that path starts with. Keys may hold dots, so the longest wins.
func step(node *yaml.Node, path string) (name string, label, child *yaml.Node) {
	if node.Kind == yaml.SequenceNode {
		name, _, _ = strings.Cut(path, ".")
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(node.Content) {
			return name, node.Content[i], node.Content[i]
		}
		return "", nil, nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if key := dotted.Replace(node.Content[i].Value); len(key) >= len(name) && strings.HasPrefix(path, key+".") {
			name, label, child = key, node.Content[i], node.Content[i+1]
		}
	}
	return name, label, child
}

// repeatedKeys reports the keys that stand twice in one mapping, of which kubectl would silently drop the first.
func (p place) repeatedKeys(node *yaml.Node, at *field.Path) (errs field.ErrorList) {
	switch {
	case node == nil:
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			errs = append(errs, p.repeatedKeys(item, at.Index(i))...)
		}
	case node.Kind == yaml.MappingNode:
		lines := map[string]int{}
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			if first, repeated := lines[key.Value]; repeated && key.Tag != "!!merge" {
				errs = append(errs, field.Forbidden(at.Child(key.Value), fmt.Sprintf(
					"it is also set on line %d: remove one, or add the - or --- that should part them", p.linesBefore+first)))
			}
			lines[key.Value] = key.Line
			errs = append(errs, p.repeatedKeys(node.Content[i+1], at.Child(key.Value))...)
		}
	}
	return errs
}
