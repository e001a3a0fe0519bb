"""Single trees and forests, on the grower of value ranks."""
