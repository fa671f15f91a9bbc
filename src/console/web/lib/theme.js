// Dark or light. It follows the system until someone chooses the other.

const system = matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;

export const isDark = () => (dataset.theme ? dataset.theme === "dark" : system.matches);

export function restoreTheme() {
  dataset.theme = localStorage.getItem("rienda-theme") ?? "";
}

export function switchTheme() {
  const other = isDark() ? "light" : "dark";
  localStorage.setItem("rienda-theme", isDark() === system.matches ? other : "");
  restoreTheme();
}
