export const themes = ["System", "Light", "Dark"] as const;
export type Theme = (typeof themes)[number];

const storageKey = "reins.theme";

export function chosenTheme(): Theme {
  return themes.find((theme) => theme === localStorage.getItem(storageKey)) ?? "System";
}

export function applyTheme(theme = chosenTheme()): void {
  localStorage.setItem(storageKey, theme);
  document.documentElement.dataset.theme = theme.toLowerCase();
}
