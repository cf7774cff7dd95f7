package state

import (
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
)

// maxInstructionFolders bounds what is read again at each turn.
const maxInstructionFolders = 100

// NewFolders returns those of the folders with instructions that an agent has not touched before.
func (s State) NewFolders(agent string, touched []string) []string {
	known := s.Thread(agent).Instructions.GetFolders()
	touched = slices.DeleteFunc(touched, func(folder string) bool { return slices.Contains(known, folder) })
	return touched[:min(len(touched), max(maxInstructionFolders-len(known), 0))]
}

func (s State) touchFolders(e Entry) {
	if folders, thread := e.Host.GetInstructionFolders(), s.Thread(e.AgentId); len(folders) > 0 {
		thread.Instructions = Due(thread.Instructions, folders)
	}
}

// Due returns what is known, with more folders, and the need to read it all again.
func Due(known *internalv1.Instructions, folders []string) *internalv1.Instructions {
	return &internalv1.Instructions{Files: known.GetFiles(), KnowsSkills: known.GetKnowsSkills(), Folders: slices.Concat(known.GetFolders(), folders), Due: true}
}

func (s State) readInstructions(e Entry) {
	s.Thread(e.AgentId).Instructions = e.Host.GetInstructions()
	if text := e.Host.GetModelText(); text != "" {
		s.tell(e.AgentId, text)
	}
}

// Untold returns the instructions with which a crew's history, or a compacted one, starts. It keeps
// the folders that have been touched, forgets what the model was told, and marks them as due.
func Untold(known *internalv1.Instructions) *internalv1.Instructions {
	if known == nil {
		return nil
	}
	return &internalv1.Instructions{Folders: known.Folders, Due: true}
}
