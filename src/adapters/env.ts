/** Settings, by the names of their environment variables. */
export type Env = Readonly<Record<string, string | undefined>>;
