// Addresses within the page.

/** The present address with these parameters changed. An empty one is removed. */
export function here(changes) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.pathname + url.search;
}

export const jobAddress = (key) => `/jobs/${key.split("/").map(encodeURIComponent).join("/")}`;
export const jobsAddress = (filters) => `/jobs?${new URLSearchParams(filters)}`;
