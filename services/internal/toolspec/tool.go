package toolspec

import reinsv1 "github.com/reins/reins/gen/reins/v1"

// A Tool is a definition, and the way from a call's arguments to a plan. Every
// call goes through the same four stages: its arguments are decoded, its tool
// describes its actions in a plan, policy permits those, and the plan is run.
//
// Caller is what the service lets a tool see and do, and Plan is the service's
// form of a call that is understood but not yet allowed.
type Tool[Caller, Plan any] struct {
	Spec *reinsv1.ToolSpec
	// Prepare comes before policy is asked. So it changes nothing, and its errors
	// reveal nothing about the host.
	Prepare func(caller Caller, arguments string) (Plan, error)
}

// Define makes a tool whose arguments are the struct A.
func Define[A, Caller, Plan any](name string, kind reinsv1.ToolKind, description string, prepare func(Caller, A) (Plan, error)) Tool[Caller, Plan] {
	return Tool[Caller, Plan]{
		Spec: New[A](name, kind, description),
		Prepare: func(caller Caller, arguments string) (none Plan, err error) {
			args, err := Decode[A](arguments)
			if err != nil {
				return none, err
			}
			return prepare(caller, args)
		},
	}
}
