package engine

import (
	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/session/internal/tools"
)

// skillService implements tools.SkillService for one call.
type skillService struct {
	run       *run
	authority *internalv1.Authority
}

func (p *permit) WithSkills(use func(tools.SkillService) *reinsv1.ToolResult) (result *reinsv1.ToolResult) {
	a := p.agent
	service := skillService{a.run, a.authority(a.id, p.call)}
	_ = a.outside(func() { result = use(service) }) // perform sees that the session is gone
	return result
}

func (s skillService) Read(request *internalv1.ReadSkillRequest) (*internalv1.ReadSkillResponse, error) {
	request.Authority = s.authority
	return askDispatch(s.run.ctx, s.run.e, s.run.e.Dispatch.ReadSkill, request)
}

func (s skillService) Place(request *internalv1.PlaceSkillRequest) (*internalv1.PlaceSkillResponse, error) {
	request.Authority = s.authority
	return askDispatch(s.run.ctx, s.run.e, s.run.e.Dispatch.PlaceSkill, request)
}
