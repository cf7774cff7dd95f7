// Command apidoc is a protoc plugin that writes docs/api.md: the public
// services, and every message and enum that they reach.
package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

const preface = `# API reference

Generated from [proto/reins/v1](../proto/reins/v1) by ` + "`make generate`" + `; edit the comments there.
The package is ` + "`reins.v1`" + `. [The cookbook](cookbook.md) has calls to copy, and [the API over HTTP](http.md) says which to retry.

In JSON a field may also be written in lowerCamelCase, and a 64-bit number is a string.
`

func main() {
	protogen.Options{}.Run(func(plugin *protogen.Plugin) error {
		plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
		p := page{GeneratedFile: plugin.NewGeneratedFile("api.md", "")}
		return p.write(plugin.Files, []string{"SessionService", "WorkspaceService", "AdminService", "AuthService"})
	})
}

type page struct {
	*protogen.GeneratedFile
	messages []*protogen.Message
	enums    []*protogen.Enum
}

func (p *page) write(files []*protogen.File, public []string) error {
	services := map[string]*protogen.Service{}
	for _, file := range files {
		for _, service := range file.Services {
			services[service.GoName] = service
		}
		for _, enum := range file.Enums {
			// It travels in an error's details, so no field reaches it.
			if enum.Desc.Name() == "ErrorReason" {
				p.enums = append(p.enums, enum)
			}
		}
	}
	p.P(preface)
	for _, name := range public {
		p.P("- ", link(protoreflect.Name(name)))
	}
	p.P("- [Messages](#messages), [enums](#enums) and [errors](#errorreason)")
	for _, name := range public {
		if services[name] == nil {
			return fmt.Errorf("there is no service %s", name)
		}
		p.service(services[name])
	}
	p.P("\n## Messages")
	// Describing a message finds more.
	described := map[*protogen.Message]string{}
	for i := 0; i < len(p.messages); i++ {
		described[p.messages[i]] = p.fields(p.messages[i])
	}
	slices.SortFunc(p.messages, func(a, b *protogen.Message) int { return cmp.Compare(a.Desc.Name(), b.Desc.Name()) })
	for _, message := range p.messages {
		p.heading("###", message.Desc.Name(), message.Comments)
		p.P("\n", cmp.Or(described[message], "It has no fields."))
	}
	p.P("\n## Enums")
	slices.SortFunc(p.enums, func(a, b *protogen.Enum) int { return cmp.Compare(a.Desc.Name(), b.Desc.Name()) })
	for _, enum := range p.enums {
		p.heading("###", enum.Desc.Name(), enum.Comments)
		p.P("\n| Value | Meaning |\n|---|---|")
		for _, value := range enum.Values[1:] {
			p.P("| `", value.Desc.Name(), "` | ", cell(value.Comments), " |")
		}
	}
	return nil
}

func (p *page) heading(level string, name protoreflect.Name, comments protogen.CommentSet) {
	p.P("\n", level, " ", name)
	if text := prose(comments); text != "" {
		p.P("\n", text)
	}
}

func (p *page) service(service *protogen.Service) {
	p.heading("##", service.Desc.Name(), service.Comments)
	for _, method := range service.Methods {
		p.heading("###", method.Desc.Name(), method.Comments)
		if level := method.Desc.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel(); level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN {
			p.P("\nIt is safe to retry.")
		}
		p.side("Request", method.Input, method.Desc.IsStreamingClient())
		p.side("Response", method.Output, method.Desc.IsStreamingServer())
	}
}

// side puts a request or a response in place.
func (p *page) side(label string, message *protogen.Message, streams bool) {
	if streams {
		label += " stream"
	}
	if len(message.Fields) == 0 {
		p.P("\n", label, ": empty.")
	} else {
		p.P("\n", label, ":\n\n", p.fields(message))
	}
}

func (p *page) fields(message *protogen.Message) string {
	var rows []string
	for _, field := range message.Fields {
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |", field.Desc.Name(), p.typeOf(field), cell(field.Comments)))
	}
	if len(rows) == 0 {
		return ""
	}
	return "| Field | Type | Meaning |\n|---|---|---|\n" + strings.Join(rows, "\n")
}

// typeOf also notes the types that need a section of their own.
func (p *page) typeOf(field *protogen.Field) string {
	name := field.Desc.Kind().String()
	switch {
	case field.Desc.IsMap():
		return "map of " + p.typeOf(field.Message.Fields[1])
	case field.Enum != nil:
		name, p.enums = link(field.Enum.Desc.Name()), include(p.enums, field.Enum)
	case field.Message != nil && field.Message.Desc.ParentFile().Package() == "google.protobuf":
		name = string(field.Message.Desc.Name())
	case field.Message != nil:
		name, p.messages = link(field.Message.Desc.Name()), include(p.messages, field.Message)
	}
	switch {
	case field.Desc.IsList():
		return "list of " + name
	case field.Desc.HasOptionalKeyword():
		return "optional " + name
	case field.Oneof != nil:
		return fmt.Sprintf("%s, one of `%s`", name, field.Oneof.Desc.Name())
	}
	return name
}

func include[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func link(name protoreflect.Name) string {
	return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(string(name)))
}

func prose(comments protogen.CommentSet) string {
	return strings.NewReplacer("\n ", "\n", "*", `\*`, "<", `\<`).Replace(strings.TrimSpace(string(comments.Leading)))
}

func cell(comments protogen.CommentSet) string {
	return strings.NewReplacer("\n", " ", "|", `\|`).Replace(prose(comments))
}
